"""The workflow's jobs, done in turn in this process as its rules and scripts do them."""

import io
import logging
import sys
from contextlib import chdir, contextmanager
from importlib import invalidate_caches
from pathlib import Path

import pytest
import torch

from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.plan import EVERYTHING, Plan
from ntkvar.pipeline.publish import publish
from ntkvar.pipeline.reports import write_report
from ntkvar.results.store import Store
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import run_job


def build(folder, user, target):
    """Make the missing files of a target. Return the log, and the rules that had a job."""
    with chdir(folder), importing_from(folder), _logged() as log:
        config = load_config(user)
        plan, rules = Plan(config, Path(".snakemake/ntkvar/contents")), set()

        def is_missing(path, rule):
            if path.exists():
                return False
            path.parent.mkdir(parents=True, exist_ok=True)
            rules.add(rule)
            return True

        for name in plan.names(target):
            for job, listing in zip(plan.jobs(name), plan.listings(name), strict=True):
                for split, path in plan.data_of(job).items():
                    if is_missing(path, "prepare_data"):
                        plan.preparation(*split)().save(path)
                if is_missing(listing, job.step.rule):
                    store = Store(config.store, config.run.reuse)
                    compute = Compute(**plan.compute(job) | {"device": torch.device("cpu")})
                    data, earlier = plan.data_of(job), plan.earlier(job)
                    run_job(job, data, earlier, listing, store, compute=compute)
            if is_missing(report := plan.report(name), "write_report"):
                write_report(config, name, plan.listings(name), plan.data(name), report, user)
        if is_missing(receipt := plan.receipt(target), "publish_outputs"):
            reports = {name: plan.report(name) for name in plan.names(target)}
            publish(config, reports, with_page=target == EVERYTHING, receipt=receipt)
        return log.getvalue(), rules


@contextmanager
def importing_from(folder):
    """Import a folder's modules afresh, as a new process would, and forget them afterwards."""
    invalidate_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(folder)])
        patch.setattr(sys, "dont_write_bytecode", True)
        before = set(sys.modules)
        try:
            yield
        finally:
            for name in set(sys.modules) - before:
                if str(vars(sys.modules[name]).get("__file__")).startswith(str(folder)):
                    del sys.modules[name]


@contextmanager
def _logged():
    logger, handler = logging.getLogger("ntkvar"), logging.StreamHandler(io.StringIO())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield handler.stream
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
