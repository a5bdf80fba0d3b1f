"""Training a job's members. Each is stored as its fit, its weights, and its outputs on each set."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np

from ntkvar.adapters.conversion import as_inputs
from ntkvar.adapters.factory import ModelFactory, model_factory
from ntkvar.data.task import Task
from ntkvar.errors import InputError, NtkvarError
from ntkvar.experiments.ensembles.settings import MemberSpec
from ntkvar.experiments.ensembles.weights import WEIGHTS, load_member, save_member
from ntkvar.notes import Note
from ntkvar.progress import Progress, logger
from ntkvar.results.notes import describe
from ntkvar.results.store import Entry, Measurement, StoredArrays
from ntkvar.runtime.context import result_warnings
from ntkvar.runtime.work import Work, key_settings
from ntkvar.seeds import derive_seed
from ntkvar.storage import fingerprint
from ntkvar.training.functions import Member, predict_together
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.training.stepping import Checkpoint


def train_members(work: Work) -> dict[str, Measurement]:
    """Return each member's targets and outputs, training only those that the store lacks."""
    # Members of one setup share their data and their kernels.
    setups: dict[Hashable, list[MemberSpec]] = {}
    for spec in work.units.values():
        setup_key = spec.data.model_dump_json(), spec.model.model_dump_json(), spec.repeat
        setups.setdefault(setup_key, []).append(spec)
    results: dict[str, Measurement] = {}
    progress = Progress("members", len(work.units))
    for specs in setups.values():
        setup = _Setup(work, specs, work.task(specs[0]))
        done = len(results) + len(specs) - len(setup.missing)
        for count in setup.train(setup.missing):
            done += count
            progress.report(done)
        results |= {spec.name: setup.read(spec) for spec in specs}
    return results


class _Setup:
    """The data, model and seed that several members have in common."""

    def __init__(self, work: Work, specs: list[MemberSpec], task: Task) -> None:
        self._work, self._task = work, task
        self._trainers: dict[int, MemberTrainer] = {}
        self._logged: set[Note] = set()
        self._sets = [(f"on-{fingerprint(x)}", x) for x in (task.x_test, *task.ood.values())]
        self._entries: dict[str, Entry] = {}
        self.missing: list[MemberSpec] = []
        maker = work.maker(specs[0], task)
        points = fingerprint(task.x_train, task.y_train, len(task.classes))
        for spec in specs:
            settings = key_settings(spec, task)
            del settings["row"], settings["data"]
            key = fingerprint(settings, points, work.compute.seed)
            entry, is_stored = work.store.find(spec.name, key, maker, self._is_usable)
            self._entries[spec.name] = entry
            if not is_stored:
                self.missing.append(spec)

    def train(self, specs: list[MemberSpec]) -> Iterator[int]:
        """Train and store the members, and yield how many each block held."""
        alike: dict[Hashable, dict[MemberRequest, MemberSpec]] = {}
        for spec in specs:
            kind = spec.regime, spec.training.loss, spec.training.precision
            request = MemberRequest(spec.variant, spec.index, spec.training, spec.cell)
            alike.setdefault(kind, {})[request] = spec
        for wanted in alike.values():
            first = next(iter(wanted.values()))
            with _name_in_errors([first]):
                blocks = self._trainer(first).blocks(list(wanted), first.regime)
            for block in blocks:
                self._train_block({one: wanted[one] for one in block})
                yield len(block)

    def read(self, spec: MemberSpec) -> Measurement:
        """Return a stored member, having run it on any set that is new to it."""
        task, entry = self._task, self._entries[spec.name]
        if new := [(item, x) for item, x in self._sets if not entry.has(item)]:
            with _name_in_errors([spec]):
                member = load_member(entry, self._factory(spec), self._work.compute.device)
                self._predict([member], [entry], new)
            logger.info("Ran %s on %d new set(s), from its weights.", spec.name, len(new))
        fit, outputs = entry.read(), [entry.read(item) for item, _ in self._sets]
        inputs = {
            "shape": task.x_train.shape[1:],
            "outputs": task.count_outputs(spec.training.loss),
            "classes": task.classes,
            "scaling": task.scaling,
            "columns": task.columns,
        }
        places = {str(i): (entry.path(item), "outputs") for i, (item, _) in enumerate(self._sets)}
        return Measurement(
            StoredArrays({"targets": self._work.store.keep(task.y_test), **places}),
            _notes(fit),
            task.notes,
            task.stand_in,
            details=fit.details | {"ood": list(task.ood), "inputs": inputs},
            makers=[maker for item in (fit, *outputs) for maker in item.makers],
            address=entry.address,
        )

    def _is_usable(self, entry: Entry) -> bool:
        return entry.has(WEIGHTS) or entry.has(*(item for item, _ in self._sets))

    def _train_block(self, block: dict[MemberRequest, MemberSpec]) -> None:
        work, specs = self._work, list(block.values())
        entries = [self._entries[spec.name] for spec in specs]
        name = fingerprint([entry.address for entry in entries])
        checkpoint = Checkpoint(work.store.folder / f"{name}.checkpoint", work.checkpoint_seconds)
        with _name_in_errors(specs), result_warnings() as warned:
            trainer = self._trainer(specs[0])
            trained = trainer.train_block(list(block), specs[0].regime, checkpoint)
            members = list(trainer.assess(trained).values())
        remarks = [Note.of("text", text=text) for text in warned]
        for spec, member, entry in zip(specs, members, entries, strict=True):
            if work.keep_weights:
                save_member(entry, member)
            entry.write(fit := Measurement({}, remarks, details=asdict(member.fit)))
            for note in (note.on(spec.row) for note in _notes(fit)):
                if note not in self._logged:
                    logger.warning("Warning: %s: %s", spec.row, describe(note))
                    self._logged.add(note)
            logger.info(
                "Trained %s: loss %.3g after %s.",
                spec.name,
                member.fit.loss,
                "the limit" if member.fit.steps is None else f"{member.fit.steps:,} steps",
            )
        if work.keep_weights:  # A rerun starts from the weights, and would not delete it.
            checkpoint.path.unlink(missing_ok=True)
        # Last, so that a job that is stopped meanwhile keeps its weights.
        with _name_in_errors(specs):
            self._predict(members, entries, self._sets)
        checkpoint.path.unlink(missing_ok=True)

    def _predict(
        self, members: list[Member], entries: list[Entry], sets: list[tuple[str, np.ndarray]]
    ) -> None:
        for item, x in sets:
            outputs = predict_together(members, as_inputs(x, members[0].terms[0].model))
            for entry, own in zip(entries, outputs.numpy(force=True), strict=True):
                entry.write(Measurement({"outputs": own}), item)

    def _factory(self, spec: MemberSpec) -> ModelFactory:
        outputs = self._task.count_outputs(spec.training.loss)
        return model_factory(spec.model, self._task.x_train.shape[1:], outputs)

    def _trainer(self, spec: MemberSpec) -> MemberTrainer:
        task, compute = self._task, self._work.compute
        outputs = task.count_outputs(spec.training.loss)
        if outputs not in self._trainers:
            trainer = MemberTrainer(
                self._factory(spec),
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


def _notes(fit: Measurement) -> list[Note]:
    return fit.remarks + [Note.of("nearly_singular")] * fit.details["doubtful"]


def _name(specs: list[MemberSpec]) -> str:
    rows = ", ".join(dict.fromkeys(spec.row for spec in specs))
    first, last = specs[0].index, specs[-1].index
    members = f"member {first}" if first == last else f"members {first} to {last}"
    return f"{rows}, ensemble {specs[0].repeat}, {members}"


@contextmanager
def _name_in_errors(specs: list[MemberSpec]) -> Iterator[None]:
    try:
        yield
    except NtkvarError as error:
        raise type(error)(f"{_name(specs)}: {error}") from error
