# The checked config, and the functions that all rules share.

import os
from functools import cache, wraps
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

from ntkvar.pipeline.config_files import check_config_file
from ntkvar.experiments.registry import KINDS
from ntkvar.pipeline.load import load_config
from ntkvar.config.training import DEFAULT_MEMORY_MB
from ntkvar.errors import NtkvarError
from ntkvar.layout import NEURAL_TANGENTS_PINS, PACKAGE, PUBLISHED
from ntkvar.runtime.code import imported_files
from ntkvar.pipeline.conda import inline_pins
from ntkvar.runtime.cost import job_limits
from ntkvar.runtime.finished import ExperimentResults
from ntkvar.runtime.machine import JOBS_PER_GPU, count_gpus, total_megabytes
from ntkvar.pipeline.plan import Plan
from ntkvar.pipeline.provenance import describe_run, own_commit, write_provenance
from ntkvar.pipeline.slurm import watch_jobs_with
from ntkvar.results.store import Store
from ntkvar.storage import file_stem

ROOT = Path(workflow.basedir)
try:
    for config_file in workflow.configfiles:
        check_config_file(Path(config_file))
    CONFIG = load_config(config, ROOT)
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

PLAN = Plan(CONFIG, Path(".snakemake/ntkvar"), on_gpu=bool(GPUS_PER_JOB))
NEURAL_TANGENTS_READY = RESULTS / "neural-tangents.txt"
STEPS = dict.fromkeys(step for kind in KINDS.values() for step in kind.steps)
REPORT_RULES = {}
for name, block in CONFIG.experiments.items():
    REPORT_RULES.setdefault(block.report_rule.format(name=name), []).append(name)


wildcard_constraints:
    job=r"\d+",
    key=r"[0-9a-f]+",


def checked(function):
    """Let Snakemake show an error of ours without a traceback."""

    @wraps(function)
    def wrapped(*arguments):
        try:
            return function(*arguments)
        except NtkvarError as error:
            raise WorkflowError(str(error)) from None

    return wrapped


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


def outputs_of(name):
    """Return the files of an experiment."""
    if name in CONFIG.skipped:
        raise WorkflowError(CONFIG.why_skipped(name))
    files = [*CONFIG.experiments[name].outputs(name), f"{name}.provenance.json"]
    return [OUTPUTS / file for file in files]


def shown_files(name):
    """Return those that are for a reader, as patterns that fit any experiment like it."""
    files = CONFIG.experiments[name].outputs("{experiment}")
    return [OUTPUTS / file for file in files if file != "{experiment}.json"]


def data_of(name):
    """Return the prepared data sets of an experiment's jobs."""
    return sorted({file for job in PLAN.jobs(name) for file in PLAN.data_of(job).values()})


@checked
def setup_files(wildcards):
    """Return what takes a network to make: the data sets and the environment of neural-tangents."""
    files = sorted({file for name in CONFIG.appendix for file in data_of(name)})
    steps = {job.step for name in CONFIG.appendix for job in PLAN.jobs(name)}
    return files + [NEURAL_TANGENTS_READY] * any(step.asks_neural_tangents for step in steps)


def reported(files, category, caption="experiment.rst"):
    """Mark outputs for `snakemake --report`. An experiment's rule passes `params.caption`."""
    text = str(ROOT / "workflow" / "report" / caption)
    return [report(file, text, category, labels={"file": Path(file).name}) for file in files]


def caption_of(name):
    """Return the text under an experiment's files in the report."""
    block = CONFIG.experiments[name]
    remark = f"Run at the scale {CONFIG.run.scale}; appendix.html has the notes."
    return f"{block.title}. {block.caption} {remark}"


def job_of(wildcards):
    """Return the job that a rule of a step is to run."""
    return PLAN.jobs(wildcards.experiment)[int(wildcards.job)]


@checked
def job_inputs(wildcards):
    """Return the files that a job reads. Their dates do not matter, as its name covers theirs."""
    job = job_of(wildcards)
    ready = [NEURAL_TANGENTS_READY] * job.step.asks_neural_tangents
    return [*PLAN.data_of(job).values(), *PLAN.earlier(job), *ready]


def job_needs(step):
    """Return the resources of a step's jobs."""
    on_gpu = bool(step.gpu and GPUS_PER_JOB)

    def limits(wildcards):
        units = job_of(wildcards).units.values()
        demands = [step.demand(unit, CONFIG.datasets) for unit in units]
        return job_limits(demands, on_gpu, HOST_WORKING_MB if step.gpu else DEFAULT_MEMORY_MB)

    return needs(lambda w: limits(w)[0], lambda w: limits(w)[1], step.gpu)


# The next three take `output`, which keeps Snakemake from tracking what the files' names cover.
def work_of(wildcards, output):
    """Return the arguments of `run_job`."""
    job, run = job_of(wildcards), CONFIG.run
    return {
        "job": job,
        "data": PLAN.data_of(job),
        "earlier": PLAN.earlier(job),
        "store": Store(CONFIG.store, run.reuse, own_commit()),
        "checkpoint_seconds": 60 * run.checkpoint_minutes,
        "keep_weights": run.keep_weights,
        "cache": CONFIG.cache,
    }


def finished_of(wildcards, output):
    """Return what an experiment's report is given."""
    name = wildcards.experiment
    return ExperimentResults(name, CONFIG.experiments[name], CONFIG, PLAN.results(name), PLAN.request(name))


def origin_of(wildcards, output):
    """Return the arguments of `sign`."""
    name = wildcards.experiment
    steps = [job.step for job in PLAN.jobs(name)]
    return {"data": data_of(name), "steps": steps, **describe_run(CONFIG, config, name)}


@checked
def start_run():
    """Make sure that the end of each job on a cluster will be seen."""
    per_rule = workflow.resource_settings.overwrite_resources.values()
    resources = [*SITE_RESOURCES, *(key for of_rule in per_rule for key in of_rule)]
    watch_jobs_with(getattr(workflow.executor_settings, "status_command", None), resources)


@checked
def finish_run():
    """Record the provenance, and say where to go from here."""
    write_provenance(CONFIG)
    print(f"\nThe outputs are in {OUTPUTS}.")
    made = (name for name in CONFIG.datasets if any(RESULTS.glob(f"data/{file_stem(name)}-test.*")))
    if stood_in := [name for name in made if name in CONFIG.stand_ins]:
        print(f"Embedded images stood in for {', '.join(stood_in)}. For a real run:")
        print("    snakemake --cores all --config scale=cpu")
    elif not CONFIG.embedded:
        print(f"To compare them with the paper: ntkvar diff {OUTPUTS}")
