"""Training a group of members, each stored by itself under a hash of all that it depends on."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

from ntkvar.config.member import MemberSpec
from ntkvar.data.predictions import Predictions
from ntkvar.data.prepared import Dataset
from ntkvar.data.task import make_task
from ntkvar.errors import NEARLY_SINGULAR, InputError, NtkvarError
from ntkvar.jobs.compute import Compute
from ntkvar.jobs.context import result_warnings
from ntkvar.models.evaluation import as_inputs
from ntkvar.models.factory import model_factory
from ntkvar.progress import Progress, logger
from ntkvar.seeds import derive_seed
from ntkvar.sources import code_fingerprint, library_files, model_files
from ntkvar.storage import fingerprint, load_arrays, save_arrays
from ntkvar.training.checkpoints import Checkpoint
from ntkvar.training.functions import predict_together
from ntkvar.training.members import MemberTrainer, Wanted


def train_members(
    specs: list[MemberSpec],
    datasets: Mapping[tuple[str, str], Dataset],
    compute: Compute,
    store: Path,
    checkpoint_seconds: float,
) -> list[Predictions]:
    """Return the predictions of each member, training only those that `store` lacks."""

    def setup_of(position: int) -> tuple[str, str, int]:
        spec = specs[position]
        return spec.data.model_dump_json(), spec.model.model_dump_json(), spec.repeat

    done: dict[int, Predictions] = {}
    progress, trained = Progress("members", len(specs)), 0
    # Members of one setup share their data and their kernels.
    for _, group in groupby(sorted(range(len(specs)), key=setup_of), key=setup_of):
        members = {position: specs[position] for position in group}
        setup = _Setup(next(iter(members.values())), datasets, compute, store)
        missing = [spec for spec in members.values() if not setup.path(spec).exists()]
        trained += len(members) - len(missing)
        for count in setup.train(missing, checkpoint_seconds):
            progress.report(trained := trained + count)
        done |= {position: setup.read(spec) for position, spec in members.items()}
    return [done[position] for position in range(len(specs))]


class _Setup:
    """The data, model and seed that several members have in common."""

    def __init__(
        self,
        spec: MemberSpec,
        datasets: Mapping[tuple[str, str], Dataset],
        compute: Compute,
        store: Path,
    ) -> None:
        self._compute, self._store = compute, store
        self._trainers: dict[int, MemberTrainer] = {}
        self._told: set[str] = set()
        self._task = task = make_task(spec.data, datasets, compute.seed)
        self._queries = [task.x_test, *task.ood.values()]
        # The data enter by value, so the code that reads them stays out of the key.
        library = library_files(MemberTrainer.__module__)
        code = code_fingerprint([*library, Path(__file__), *model_files(spec.model.architecture)])
        data = fingerprint(task.x_train, task.y_train, len(task.classes), *self._queries)
        self._identity = [code, data, compute.identity()]

    def path(self, spec: MemberSpec) -> Path:
        key = fingerprint(self._identity, spec.model_dump(mode="json", exclude={"row", "data"}))
        return self._store / f"{key}.npz"

    def train(self, specs: list[MemberSpec], checkpoint_seconds: float) -> Iterator[int]:
        """Train and store the members, and yield how many each block held."""
        alike: dict[Hashable, dict[Wanted, MemberSpec]] = {}
        for spec in specs:
            kind = spec.regime, spec.training.loss, spec.training.precision
            alike.setdefault(kind, {})[Wanted(spec.variant, spec.index, spec.training)] = spec
        for wanted in alike.values():
            first = next(iter(wanted.values()))
            with _naming([first]):
                blocks = self._trainer(first).blocks(list(wanted), first.regime)
            for block in blocks:
                self._train_block({one: wanted[one] for one in block}, checkpoint_seconds)
                yield len(block)

    def _train_block(self, block: dict[Wanted, MemberSpec], checkpoint_seconds: float) -> None:
        specs = list(block.values())
        name = fingerprint([self.path(spec).stem for spec in specs])
        checkpoint = Checkpoint(self._store / f"{name}.checkpoint", checkpoint_seconds)
        with _naming(specs), result_warnings() as warned:
            trainer = self._trainer(specs[0])
            members = list(trainer.train_block(list(block), specs[0].regime, checkpoint).values())
            inputs = (as_inputs(x, trainer.shared.model) for x in self._queries)
            predictions = [predict_together(members, x).numpy(force=True) for x in inputs]
        for place, (spec, member) in enumerate(zip(specs, members, strict=True)):
            arrays = {str(i): outputs[place] for i, outputs in enumerate(predictions)}
            notes = [*warned, f"{spec.row}: {NEARLY_SINGULAR}"] if member.fit.doubtful else warned
            save_arrays(self.path(spec), arrays, asdict(member.fit) | {"notes": notes})
            for note in (note for note in notes if note not in self._told):
                logger.warning("Warning: %s", note)
            self._told.update(notes)
            steps = "the limit" if member.fit.steps is None else f"{member.fit.steps:,} steps"
            logger.info("Trained %s: loss %.3g after %s.", _name([spec]), member.fit.loss, steps)
        checkpoint.path.unlink(missing_ok=True)

    def read(self, spec: MemberSpec) -> Predictions:
        arrays, fit = load_arrays(self.path(spec))
        task, (test, *ood) = self._task, arrays.values()
        return Predictions(
            row=spec.row,
            repeat=spec.repeat,
            index=spec.index,
            test=test,
            ood=dict(zip(task.ood, ood, strict=True)),
            targets=task.y_test,
            converged=fit["converged"],
            jitter=fit["jitter"],
            stand_in=task.stand_in,
            notes=[*task.notes, *fit["notes"]],
        )

    def _trainer(self, spec: MemberSpec) -> MemberTrainer:
        task, compute = self._task, self._compute
        outputs = task.count_outputs(spec.training.loss)
        if outputs not in self._trainers:
            trainer = MemberTrainer(
                model_factory(spec.model, task.x_train.shape[1:], outputs),
                task.x_train,
                task.y_train,
                seed=derive_seed(compute.seed, "ensemble", spec.repeat),
                device=compute.device,
                memory_mb=compute.memory_mb,
            )
            if (found := trainer.shared.n_outputs) not in (outputs, len(task.classes)):
                raise InputError(f"The model has {found} outputs, and the data need {outputs}.")
            self._trainers[outputs] = trainer
        return self._trainers[outputs]


def _name(specs: list[MemberSpec]) -> str:
    rows = ", ".join(dict.fromkeys(spec.row for spec in specs))
    first, last = specs[0].index, specs[-1].index
    members = f"member {first}" if first == last else f"members {first} to {last}"
    return f"{rows}, ensemble {specs[0].repeat}, {members}"


@contextmanager
def _naming(specs: list[MemberSpec]) -> Iterator[None]:
    try:
        yield
    except NtkvarError as error:
        raise type(error)(f"{_name(specs)}: {error}") from error
