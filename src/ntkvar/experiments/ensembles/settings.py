"""Settings of a table of ensembles, and the members that it needs."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from ntkvar.config.base import Count, MediumCount, Settings, SmallCount, merge, suggest
from ntkvar.config.data import DataSettings
from ntkvar.config.training import LARGEST_BLOCK, ModelSettings, Regime, Training, Variant
from ntkvar.runtime.contract import Experiment, Step

Variants = Annotated[list[Variant], Field(min_length=1)]
EnsembleSize = Annotated[MediumCount, Field(ge=2)]
Score = Literal[
    "variance", "probability_variance", "mutual_information", "entropy", "max_probability", "energy"
]

METRIC_COLUMNS = ("variance", "accuracy", "rmse")
TRAIN = Step(
    "train_members",
    "ntkvar.experiments.ensembles.compute:train_members",
    cost="ntkvar.experiments.costs:members_cost",
)


class MemberSpec(Settings):
    """Member `index` of ensemble `repeat` in a table's `row`."""

    row: str
    regime: Regime
    variant: Variant
    repeat: int
    index: int
    model: ModelSettings
    data: DataSettings
    training: Training
    cell: tuple[int, int] | None = Field(default=None, exclude_if=lambda cell: cell is None)
    """In a crossed design, the indices of its initial function and of its batch order."""

    @property
    def name(self) -> str:
        """What the log and the job's file call it."""
        cell = f", function {self.cell[0]}, order {self.cell[1]}" if self.cell else ""
        return f"{self.row}, ensemble {self.repeat}, member {self.index}{cell}"


class RowGroup(Settings):
    """The rows of one regime. A key that is left out comes from the table."""

    variants: Variants
    """A row for each."""
    model: ModelSettings
    """Merged with the table's."""
    data: DataSettings
    """Merged with the table's."""
    training: Training = Field(default_factory=Training)
    """Merged with the table's."""
    members: EnsembleSize
    """Size of an ensemble."""
    repeats: SmallCount
    """Independent ensembles."""
    score: Score = "variance"
    """The score behind these rows' AUROCs; by default the table's, or that of their loss."""

    @model_validator(mode="before")
    @classmethod
    def _follow_loss(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("score") is not None:
            return values
        training = values.get("training")
        loss = (
            training.get("loss") if isinstance(training, dict) else getattr(training, "loss", None)
        )
        return values | {"score": "probability_variance" if loss == "cross_entropy" else "variance"}


class EnsembleTable(Experiment):
    """Variance, accuracy and out-of-distribution AUROC of several ensembles."""

    steps = (TRAIN,)
    report = "ntkvar.experiments.ensembles.report:write"
    merger = "ntkvar.experiments.ensembles.report:merge_rows"

    kind: Literal["ensembles"] = "ensembles"
    model: ModelSettings
    """The network."""
    data: DataSettings
    """Training, test and out-of-distribution data."""
    training: Training = Field(default_factory=Training)
    """How each member is trained."""
    variants: Variants = Field(default=["plain", "c", "a"])
    """A row for each, in each regime."""
    members: EnsembleSize = 5
    """Size of an ensemble."""
    repeats: SmallCount = 1
    """Independent ensembles behind each mean and standard deviation."""
    regimes: dict[str, RowGroup] = Field(default_factory=dict, min_length=1)
    """A list of regimes (by default `[sgd]`), or a mapping from `regime` or `regime/tag` to what
    differs for its rows; `false` drops it."""
    members_per_job: Count = 10
    """Members that one job trains. Results do not depend on it."""
    score: Score | None = None
    """What tells out-of-distribution points apart in the table's AUROCs. By default `variance`
    under `mse`, and `probability_variance` under `cross_entropy`."""
    show_variance: bool = True
    """Whether the table has the column `variance`."""
    bold_below_p: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Set in bold what beats the regime's plain row by Welch's one-sided test at this level."""
    claims: list[Literal[5, 6, 7]] = Field(default_factory=list)
    """The paper's claims to judge on this table."""

    @model_validator(mode="before")
    @classmethod
    def _complete_groups(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        regimes = values.get("regimes", ["sgd"])
        if isinstance(regimes, str | list):
            regimes = dict.fromkeys(map(str, regimes if isinstance(regimes, list) else [regimes]))
        if not isinstance(regimes, dict):
            return values
        defaults = {
            key: cls.model_fields[key].default for key in ("variants", "members", "repeats")
        }
        table = defaults | {key: values[key] for key in RowGroup.model_fields if key in values}
        groups = {
            key: merge(table, group or {}) if isinstance(group or {}, dict) else group
            for key, group in regimes.items()
            if group not in (False, "false", "False")  # `--config` passes nested values as text
        }
        return {**values, "regimes": groups}

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        for key, group in self.regimes.items():
            regime = key.partition("/")[0]
            if regime not in get_args(Regime):
                raise ValueError(f"unknown regime {suggest(regime, list(get_args(Regime)))}")
            if group.training.converged and regime != "lin":
                raise ValueError(f"training.converged is for the regime lin, not {regime}")
            if len(set(group.variants)) < len(group.variants):
                raise ValueError(f"the variants of {key} repeat")
            if taken := set(group.data.ood) & set(METRIC_COLUMNS):
                raise ValueError(f"'{taken.pop()}' names a column; give the data set another name")
        return self

    def rows(self) -> dict[str, tuple[str, Variant]]:
        """Return the key in `regimes` and the variant of each row, by its name: `sgd-c/ce`."""
        rows = {}
        for key, group in self.regimes.items():
            regime, slash, tag = key.partition("/")
            for variant in group.variants:
                suffix = "" if variant == "plain" else f"-{variant}"
                rows[f"{regime}{suffix}{slash}{tag}"] = key, variant
        return rows

    def scores(self) -> dict[str, Score]:
        """Return the score behind each row's AUROCs."""
        return {row: self.regimes[key].score for row, (key, _) in self.rows().items()}

    def row_names(self) -> list[str]:
        return list(self.rows())

    def only(self, rows: Collection[str]) -> Self:
        kept = [place for row, place in self.rows().items() if row in rows]
        groups = {
            key: group.model_copy(update={"variants": variants})
            for key, group in self.regimes.items()
            if (variants := [variant for of, variant in kept if of == key])
        }
        return self.model_copy(update={"regimes": groups})

    def parts(self, like: Self | None = None) -> dict[str, dict[str, Any]]:
        # A variant that one regime leaves out would have had that regime's settings.
        rows = (like or self).rows().items()
        return {
            row: self.regimes[key].model_dump() for row, (key, _) in rows if key in self.regimes
        }

    def networks_drawn(self) -> int:
        return sum(len(g.variants) * g.members * g.repeats for g in self.regimes.values())

    @property
    def units_per_job(self) -> int:
        return self.members_per_job

    def units(self) -> dict[str, MemberSpec]:
        """Return the members, with those that share a block or a kernel side by side."""
        groups, rows = self.regimes, self.rows()
        specs = [
            MemberSpec(
                row=row,
                regime=key.partition("/")[0],
                variant=variant,
                repeat=repeat,
                index=index,
                model=groups[key].model,
                data=groups[key].data,
                training=groups[key].training,
            )
            for row, (key, variant) in rows.items()
            for repeat in range(groups[key].repeats)
            for index in range(groups[key].members)
        ]

        def place(spec: MemberSpec) -> tuple[int, ...]:
            # Trained members of a row form a block; linearised ones of an index share a kernel.
            kernel = spec.index if "lin" in spec.regime else 0
            group, row = list(groups).index(rows[spec.row][0]), list(rows).index(spec.row)
            return spec.index // LARGEST_BLOCK, spec.repeat, group, kernel, row, spec.index

        return {spec.name: spec for spec in sorted(specs, key=place)}

    def datasets(self) -> list[tuple[str, str]]:
        used = (key for group in self.regimes.values() for key in group.data.datasets())
        return list(dict.fromkeys(used))

    def outputs(self, name: str) -> list[str]:
        table = [f"{name}.{suffix}" for suffix in ("csv", "md", "tex", "json")]
        figures = [
            f"{name}_{figure}.{suffix}"
            for figure in ("detection", "scores", "reliability")
            for suffix in ("csv", "pdf", "png")
        ]
        return [*table, *figures, f"{name}_summary.csv", f"{name}_evidence.csv"]
