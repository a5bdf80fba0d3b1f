import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ntkvar.layout import WORKFLOW

PROJECT = tomllib.loads((WORKFLOW / "pyproject.toml").read_text("utf-8"))["project"]
DIRECT = [Requirement(line) for line in PROJECT["dependencies"]]
LINES = (WORKFLOW / "envs/main.txt").read_text("utf-8").splitlines()
PINS = [Requirement(line) for line in LINES if not line.startswith("#")]


def test_the_pipelines_pins_hold_each_dependency_and_its_extras():
    """The test tools bring packages of their own, which would hide one that users lack."""
    of_extras = [
        needed
        for package in DIRECT
        for extra in package.extras
        for needed in map(Requirement, requires(package.name))
        if needed.marker and needed.marker.evaluate({"extra": extra})
    ]
    pinned = {canonicalize_name(pin.name) for pin in PINS}
    wanted = {canonicalize_name(requirement.name) for requirement in DIRECT + of_extras}
    assert "pygments" in wanted  # for snakemake --report
    assert wanted <= pinned


def test_no_dependency_has_an_upper_bound_and_each_admits_its_pins():
    bounds = {canonicalize_name(package.name): package.specifier for package in DIRECT}
    assert {bound.operator for specifier in bounds.values() for bound in specifier} == {">="}
    for pin in PINS:
        (version,) = pin.specifier
        assert version.version in bounds.get(canonicalize_name(pin.name), SpecifierSet()), pin


def test_no_lower_bound_is_below_what_the_workflows_packages_require():
    """Only Snakemake and its plugin are asked: their lower bounds are the releases installed."""
    lowest = {
        canonicalize_name(package.name): bound.version
        for package in DIRECT
        for bound in package.specifier
    }
    for name in ("snakemake", "snakemake-executor-plugin-slurm"):
        for needed in map(Requirement, requires(name)):
            if not needed.marker and (version := lowest.get(canonicalize_name(needed.name))):
                assert version in needed.specifier, (name, needed)


def test_only_the_pythons_that_the_pinned_jaxlib_has_wheels_for_are_admitted():
    assert "jaxlib==0.4.38" in (WORKFLOW / "envs/neural-tangents.txt").read_text("utf-8").split()
    admitted = SpecifierSet(PROJECT["requires-python"]).filter(f"3.{n}" for n in range(8, 20))
    assert list(admitted) == ["3.11", "3.12", "3.13"]
