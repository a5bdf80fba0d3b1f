"""One tiny Table 6 on made-up images in MNIST's format. It runs once, and tests take copies."""

import copy
import gzip
import hashlib
import shutil
import struct

import numpy as np
import pytest
import yaml

from tests.workflow.project import CHECKOUT, Project, copy_tree

IMAGES = 40
# Set for the rows themselves, so that nothing in the shipped table overrides it.
ROWS = {
    "model": {"width": 16},
    "data": {"size": 20, "eval_size": 20},
    "training": {"batch_size": 5, "epochs": 60, "step_factor": 1},
    "variants": ["plain", "c"],
    "members": 2,
    "repeats": 1,
}
TABLE = {
    "regimes": {"sgd": ROWS, "sgd-lin": False, "lin": False, "gd": False},
    "claims": [],
    "members_per_job": 4,
}


def write_split(data_dir, official, split, rng):
    """Write a split's two idx files, and enter their checksums in `official`."""
    labels = np.arange(IMAGES, dtype=np.uint8) % 10
    images = rng.integers(0, 256, (IMAGES, 28, 28), np.uint8)
    files = official["splits"][split]["files"]
    for name, array in zip(list(files), (images, labels), strict=True):
        content = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        content += array.tobytes()
        path = data_dir / official["folder"] / f"{name}.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content))
        files[name] = hashlib.md5(content).hexdigest()
    official["splits"][split]["count"] = IMAGES


@pytest.fixture(scope="session")
def offline_datasets():
    """The built-in sets without their addresses, so that no test can download from them."""
    datasets = yaml.safe_load((CHECKOUT / "config/datasets.yaml").read_bytes())
    for source in datasets.values():
        source["official"]["mirrors"] = []
    return datasets


@pytest.fixture(scope="session")
def template(tmp_path_factory, offline_datasets):
    """The tiny table's folder before any run."""
    folder = tmp_path_factory.mktemp("template")
    datasets = copy.deepcopy(offline_datasets)
    rng = np.random.default_rng(0)
    for name, split in (("mnist", "train"), ("mnist", "test"), ("fashion_mnist", "test")):
        write_split(folder / "mes données", datasets[name]["official"], split, rng)
    others = [
        p.stem for p in (CHECKOUT / "config/experiments").glob("*.yaml") if p.stem != "table6"
    ]
    config = {
        "scale": "cpu",
        "data_dir": "mes données",
        "cache_dir": "mon caché",
        "skip": ["emnist", "kmnist", *others],
        "datasets": datasets,
        "experiments": {"table6": TABLE},
    }
    return Project(folder, config)


@pytest.fixture(scope="session")
def reference(template, tmp_path_factory):
    """The tiny table after an undisturbed run. Tests only read it."""
    project = template.copy(tmp_path_factory.mktemp("reference") / "run")
    assert project.run().trained == [("sgd", 0), ("sgd", 1), ("sgd-c", 0), ("sgd-c", 1)]
    return project


@pytest.fixture
def fresh(template, tmp_path):
    return template.copy(tmp_path / "dossier d’été")


@pytest.fixture
def finished(reference, tmp_path):
    return reference.copy(tmp_path / "dossier d’été")


@pytest.fixture
def untrained(finished):
    """The tiny table with its data prepared, and nothing else done."""
    made = (finished.results / name for name in ("jobs", "reports", "published"))
    for folder in (finished.outputs, finished.store, *made):
        shutil.rmtree(folder)
    return finished


@pytest.fixture
def tree(tmp_path):
    return copy_tree(tmp_path / "tree")
