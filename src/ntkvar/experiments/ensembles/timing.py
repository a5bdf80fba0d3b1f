"""The jobs of a table of ensembles."""

from collections.abc import Mapping
from typing import cast

from ntkvar.config.training import Regime, Variant
from ntkvar.experiments.ensembles.member import MemberSpec
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.progress import logger
from ntkvar.runtime.cost import Cost, in_turn
from ntkvar.runtime.timing.data import LocalData
from ntkvar.runtime.timing.members import Price, Together, Trial
from ntkvar.runtime.timing.meter import Meter
from ntkvar.runtime.timing.steps import Forecast


def table_jobs(table: EnsembleTable, data: LocalData, meter: Meter) -> list[Cost]:
    """Return the cost of each job."""
    rows, jobs = table.rows(), [list(batch.values()) for batch in table.batches()]
    forecast: Forecast | None = None
    setups: dict[str, Cost] = {}
    prices: dict[str, Price] = {}
    for key, group in table.regimes.items():
        logger.info("  %s", key)
        own = {variant: row for row, (of, variant) in rows.items() if of == key}
        task, reading = data.task(group.data, meter)
        if not forecast or forecast.task is not task:
            forecast = Forecast(meter, task)
        trainer, variants = Trial(meter, group.model, task, group.training).costs(
            cast(Regime, key.partition("/")[0]),
            {variant: _first_job(jobs, row, rows) for variant, row in own.items()},
            forecast,
        )
        setups[key] = trainer.holding(reading)
        for variant, price in variants.items():
            held = price.block.holding(Cost(memory=reading.memory))
            prices[own[variant]] = price._replace(block=held)

    def job_cost(specs: list[MemberSpec]) -> Cost:
        shared = {
            (spec.data.model_dump_json(), spec.model.model_dump_json(), spec.repeat): spec.row
            for spec in specs
        }
        ensembles: dict[tuple[str, int], list[int]] = {}
        for spec in specs:
            ensembles.setdefault((spec.row, spec.repeat), []).append(spec.index)
        starts = [setups[rows[row][0]] for row in shared.values()]
        return in_turn([*starts, *(prices[row].of(own) for (row, _), own in ensembles.items())])

    return list(map(job_cost, jobs))


def _first_job(
    jobs: list[list[MemberSpec]], row: str, rows: Mapping[str, tuple[str, Variant]]
) -> Together:
    """Return the members that are trained along with the row's first."""
    job, first = next((job, spec) for job in jobs for spec in job if spec.row == row)
    together = (s for s in job if (rows[s.row][0], s.repeat) == (rows[row][0], first.repeat))
    return [(spec.variant, spec.index) for spec in together]
