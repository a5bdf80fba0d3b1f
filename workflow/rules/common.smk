# The checked config, and the functions that all rules share.

import os
import sys
from functools import cache, wraps
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

from ntkvar.data.stand_ins import GENUINE
from ntkvar.errors import NtkvarError
from ntkvar.experiments.registry import KINDS
from ntkvar.layout import own_commit
from ntkvar.pipeline.config_files import check_command_line, check_sources
from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.plan import EVERYTHING, Plan
from ntkvar.pipeline.resources import count_gpus, job_limits, total_megabytes, watch_jobs_with
from ntkvar.results.store import Store
from ntkvar.runtime.context import JOBS_PER_GPU
from ntkvar.runtime.environment import inline_pins
from ntkvar.storage import file_stem

ROOT = Path(workflow.basedir)
try:
    if workflow.is_main_process and "snakemake" in Path(sys.argv[0]).parts[-2:]:
        check_command_line(sys.argv[1:], Path(workflow.workdir_init))
    check_sources(map(Path, workflow.configfiles), [])
    CONFIG = load_config(config, ROOT)
except NtkvarError as error:
    raise WorkflowError(f"The config is wrong.\n{error}") from None

RESULTS = CONFIG.results
LOGS, BENCHMARKS = RESULTS / "logs", RESULTS / "benchmarks"
DATASET_NAMES = {file_stem(name): name for name in CONFIG.datasets}
STEPS = dict.fromkeys(step for kind in KINDS.values() for step in kind.steps)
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
ON_GPU = GPU_SLOTS > 0 or DEVICE == "cuda"
# Not a parameter: on a cluster each job has a card of its own.
os.environ[JOBS_PER_GPU] = str(CONFIG.run.jobs_per_gpu)
SITE_RESOURCES = workflow.resource_settings.default_resources or {}
# A site that names its GPUs in `gres` may reject `--gpus`, which `gpu` and `gpu_model` would add.
GPUS_BY_GRES = "gres" in SITE_RESOURCES.keys() and "gpu" in str(SITE_RESOURCES["gres"].raw)


def will_run():
    """Return whether jobs are going to run, unlike in a dry run or for a graph."""
    return workflow.executor_plugin is not None and not workflow.dryrun


PLAN = Plan(CONFIG, Path(".snakemake/ntkvar/contents"), ON_GPU, will_run)


wildcard_constraints:
    experiment=r"\w+",
    target=r"\w+",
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

    def growing(amount):
        return lambda w, attempt: attempt * (amount(w) if callable(amount) else amount)

    # An empty value overrides the user's default, which Slurm would be asked for zero of.
    no_gpu = {"gpu": 0, "gpu_model": ""}
    if gpu and ON_GPU:
        devices = no_gpu if GPUS_BY_GRES else {"gpu": 1}
    else:
        devices = no_gpu | ({"gres": ""} if GPUS_BY_GRES else {})
    return {"mem_mb": growing(mem_mb), "runtime": growing(minutes), **devices}


def one_of(names):
    """Return a wildcard constraint that matches just these names."""
    return "|".join(names) or "(?!)"


def target_files(target):
    """Return the input function of a target, which asks for its reports to be published."""

    @checked
    def files(wildcards):
        if target in CONFIG.skipped:
            raise WorkflowError(CONFIG.why_skipped(target))
        return PLAN.receipt(target)

    return files


@checked
def setup_files(wildcards):
    """Return what takes a network to make: the data sets and the environment of neural-tangents."""
    data = sorted({file for name in CONFIG.appendix for file in PLAN.data(name)})
    return data + PLAN.environments(job for name in CONFIG.appendix for job in PLAN.jobs(name))


def job_of(wildcards):
    """Return the job that the rule of a step is to run."""
    return PLAN.jobs(wildcards.experiment)[int(wildcards.job)]


def job_needs(step):
    """Return the resources of a step's jobs."""

    @cache
    def limits(experiment, job):
        return job_limits(PLAN.jobs(experiment)[int(job)], CONFIG, ON_GPU)

    return needs(
        lambda w: limits(w.experiment, w.job)[0],
        lambda w: limits(w.experiment, w.job)[1],
        step.gpu,
    )


def job_options(wildcards):
    """Return the settings of a job that no number depends on."""
    return {
        "store": Store(CONFIG.store, CONFIG.run.reuse, own_commit()),
        "checkpoint_seconds": 60 * CONFIG.run.checkpoint_minutes,
        "keep_weights": CONFIG.run.keep_weights,
        "cache": CONFIG.cache,
    }


def reported(folder, category, caption):
    """Mark an output as a folder whose tables and figures go into `snakemake --report`."""
    return report(
        directory(folder),
        str(ROOT / "workflow" / "report" / caption),
        category,
        labels={"file": "{file}"},
        patterns=[r"{file,\w+\.(?:csv|html|md|pdf|png|tex)}"],
    )


def caption_of(name):
    """Return the text under an experiment's files in `snakemake --report`."""
    block = CONFIG.experiments[name]
    remark = f"Run at the scale {CONFIG.run.scale}; appendix.html has the notes."
    return f"{block.title}. {block.caption} {remark}"


@checked
def start_run():
    """Make sure that the end of each job on a cluster will be seen."""
    per_rule = workflow.resource_settings.overwrite_resources.values()
    resources = [*SITE_RESOURCES, *(key for of_rule in per_rule for key in of_rule)]
    watch_jobs_with(getattr(workflow.executor_settings, "status_command", None), resources)


def finish_run():
    """Say where to go from here."""
    print(f"\nThe outputs are in {CONFIG.outputs}.")
    made = (name for name in CONFIG.datasets if any(RESULTS.glob(f"data/{file_stem(name)}-test.*")))
    if stood_in := [name for name in made if name in CONFIG.stand_ins - GENUINE]:
        print(f"Embedded images stood in for {', '.join(stood_in)}. For a real run:")
        print("    snakemake --cores all --config scale=cpu")
    elif not CONFIG.embedded:
        print(f"To compare them with the paper: ntkvar diff {CONFIG.outputs}")


@checked
def finish_failed_run():
    """Publish the experiments that did finish, with a page that names the others."""
    from ntkvar.pipeline.reports import publish_after_failure  # It takes seconds to load.

    jobs = (job for job in workflow.dag.jobs if job.rule.name == "publish_outputs")
    failures = publish_after_failure(PLAN, sorted(job.wildcards.target for job in jobs))
    for name, error in failures.items():
        print(f"{name} failed: {error}", file=sys.stderr)
    if failures:
        print(f"All that finished is in {CONFIG.outputs}; see appendix.html.", file=sys.stderr)
