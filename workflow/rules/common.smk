# The checked config, and the functions that all rules share.

import os
from functools import cache
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

from ntkvar.config.files import check_config_file
from ntkvar.config.load import WILDCARD_CHARACTERS, load_config
from ntkvar.config.twins import with_twins
from ntkvar.data.prepare import local_files
from ntkvar.errors import NtkvarError
from ntkvar.jobs.conda import inline_pins
from ntkvar.jobs.machine import JOBS_PER_GPU, count_gpus, total_megabytes
from ntkvar.jobs.provenance import write_provenance
from ntkvar.jobs.slurm import watch_jobs_with
from ntkvar.layout import PACKAGE, PUBLISHED
from ntkvar.sources import imported_files, model_files
from ntkvar.storage import file_stem, fingerprint

ROOT = Path(workflow.basedir)
try:
    for config_file in workflow.configfiles:
        check_config_file(Path(config_file))
    CONFIG = with_twins(load_config(config, ROOT), ROOT)
except NtkvarError as error:
    raise WorkflowError(f"The config is wrong.\n{error}") from None

RESULTS, OUTPUTS = CONFIG.results, CONFIG.outputs
LOGS, BENCHMARKS = RESULTS / "logs", RESULTS / "benchmarks"
DATASET_NAMES = {file_stem(name): name for name in CONFIG.datasets}
ENVIRONMENT = ROOT / "envs" / "main.yaml"
if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
    ENVIRONMENT = inline_pins(ENVIRONMENT, RESULTS)


def total_of(resource, find):
    """Return the total that the user or a profile set, or else declare this machine's."""
    if resource not in workflow.global_resources.keys():
        if not (found := find()):
            return 0
        workflow.register_resource(resource, found)
    return workflow.global_resources[resource].value


# Without totals, Snakemake would start more jobs than the memory and the GPUs can hold.
total_of("mem_mb", total_megabytes)
DEVICE = CONFIG.compute["device"]
GPU_SLOTS = DEVICE != "cpu" and total_of("gpu", lambda: count_gpus() * CONFIG.run.jobs_per_gpu)
GPUS_PER_JOB = int(GPU_SLOTS > 0 or DEVICE == "cuda")
# Not a parameter: no result depends on it, and on a cluster each job has a card of its own.
os.environ[JOBS_PER_GPU] = str(CONFIG.run.jobs_per_gpu)
# On a GPU the working memory is the card's. The host holds CUDA's libraries and some copies.
HOST_WORKING_MB = 2048 if GPUS_PER_JOB else CONFIG.compute["memory_mb"]
CUDA_MB = 3000
SITE_RESOURCES = workflow.resource_settings.default_resources or {}
# A site that names its GPUs in `gres` may reject `--gpus`, which `gpu` and `gpu_model` would add.
GPUS_BY_GRES = "gres" in SITE_RESOURCES.keys() and "gpu" in str(SITE_RESOURCES["gres"].raw)


def needs(mem_mb=1000, minutes=10, gpu=False):
    """Return a rule's resources. Each may be a function of the wildcards, and grows on retry."""

    def growing(amount, extra=0):
        return lambda wildcards, attempt: attempt * (
            extra + (amount(wildcards) if callable(amount) else amount)
        )

    # An empty value overrides the user's default, which Slurm would be asked for zero of.
    no_gpu = {"gpu": 0, "gpu_model": ""}
    if gpu and GPUS_PER_JOB:
        devices, extra_mb = no_gpu if GPUS_BY_GRES else {"gpu": 1}, CUDA_MB
    else:
        devices, extra_mb = no_gpu | ({"gres": ""} if GPUS_BY_GRES else {}), 0
    return {"mem_mb": growing(mem_mb, extra_mb), "runtime": growing(minutes), **devices}


def untracked(value):
    """Return a parameter that no result depends on, so that changing it reruns nothing."""
    # Snakemake does not track a parameter whose function takes `output`.
    return lambda wildcards, output: value


@cache
def code_of(script):
    """Return the library files that a script imports. As inputs, they make an edit rerun it."""
    return imported_files(ROOT / "scripts" / script)


def one_of(names):
    """Return a wildcard constraint that matches just these names."""
    return "|".join(names) or "(?!)"


def prepared(datasets):
    """Return the prepared file of each `(name, split)` that is not skipped."""
    return [
        RESULTS / "data" / f"{file_stem(name)}-{split}.npz"
        for name, split in datasets
        if name not in CONFIG.run.skip
    ]


def outputs_of(name):
    """Return the files of an experiment."""
    if name in CONFIG.skipped:
        raise WorkflowError(CONFIG.why_skipped(name))
    return [OUTPUTS / file for file in CONFIG.experiments[name].outputs(name)]


def setup_files():
    """Return what takes a network to make: the data sets and the environment of neural-tangents."""
    files = prepared(
        {key for name in CONFIG.appendix for key in CONFIG.experiments[name].datasets()}
    )
    if any(LIMITS.values()) or CONFIG.of_kind("peer_check"):
        files.append(rules.install_neural_tangents.output.ready)
    return sorted(files, key=str)


def reported(files, category, caption="experiment.rst"):
    """Mark outputs for `snakemake --report`. An experiment's rule passes `params.caption`."""
    text = str(ROOT / "workflow" / "report" / caption)
    return [report(file, text, category, labels={"file": Path(file).name}) for file in files]


def caption_of(name):
    """Return the text under an experiment's files in the report."""
    block = CONFIG.experiments[name]
    remark = f"Run at the scale {CONFIG.run.scale}; appendix.html has the notes."
    return f"{block.title}. {block.caption} {remark}"


def dataset_of(wildcards):
    """Return the arguments of `prepare` that decide what a data set holds."""
    name = DATASET_NAMES[wildcards.dataset]
    return {
        "name": name,
        "split": wildcards.split,
        "source": CONFIG.datasets[name].model_dump(mode="json"),
        "embedded": CONFIG.embedded and not files_of(wildcards.dataset, wildcards.split),
    }


@cache
def files_of(dataset, split):
    """Return the user's own copies of a data set, so that a change to them is noticed."""
    name = DATASET_NAMES[dataset]
    if name in CONFIG.stand_ins:
        return []
    return local_files(name, split, CONFIG.datasets[name], CONFIG.run.data_dir)


def raw_files(wildcards):
    """Return the files that can be inputs. Snakemake would take `{a}` or `<a>` for a wildcard."""
    files = files_of(wildcards.dataset, wildcards.split)
    return [file for file in files if WILDCARD_CHARACTERS.isdisjoint(str(file))]


def stamp_of_other_files(wildcards):
    """Return a parameter that changes with the files that cannot be inputs."""
    others = set(files_of(wildcards.dataset, wildcards.split)) - set(raw_files(wildcards))
    return fingerprint(sorted((str(f), f.stat().st_size, f.stat().st_mtime) for f in others))


def settings_of(name, experiments=CONFIG.experiments):
    """Return an experiment's settings as a rule's parameter, or None if there are none."""
    return experiments[name].model_dump(mode="json") if name in experiments else None


def start_run():
    """Make sure that the end of each job on a cluster will be seen."""
    per_rule = workflow.resource_settings.overwrite_resources.values()
    resources = [*SITE_RESOURCES, *(key for of_rule in per_rule for key in of_rule)]
    try:
        watch_jobs_with(getattr(workflow.executor_settings, "status_command", None), resources)
    except NtkvarError as error:
        raise WorkflowError(str(error)) from None


def finish_run():
    """Record the provenance, and say where to go from here."""
    try:
        write_provenance(CONFIG)
    except NtkvarError as error:
        raise WorkflowError(str(error)) from None
    print(f"\nThe outputs are in {OUTPUTS}.")
    made = (name for name in CONFIG.datasets if any(f.exists() for f in prepared([(name, "test")])))
    if stood_in := [name for name in made if name in CONFIG.stand_ins]:
        print(f"Embedded images stood in for {', '.join(stood_in)}. For a real run:")
        print("    snakemake --cores all --config scale=cpu")
    elif not CONFIG.embedded:
        print(f"To compare them with the paper: ntkvar diff {OUTPUTS}")
