"""Members as plain arrays and JSON, so that loading them runs no code from the file."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import naming_failure, trainable
from ntkvar.adapters.check import rounding_of
from ntkvar.adapters.draws import build_model, origin_of, share_frozen
from ntkvar.adapters.factory import ModelFactory
from ntkvar.errors import InputError
from ntkvar.progress import logger
from ntkvar.seeds import derive_seed
from ntkvar.storage import fingerprint
from ntkvar.training.functions import Fit, Member, Term, evaluate
from ntkvar.training.probe import Probe
from ntkvar.training.targets import TargetScaling

Arrays = dict[str, np.ndarray]
# An entry in the archive costs about as much as a reference to another.
MIN_SHARED_BYTES = 256
# Of the largest output, at the least. Another device's float32 stays well within it.
TOLERANCE = 1e-3


def pack_members(members: list[Member]) -> tuple[Arrays, list[dict[str, Any]]]:
    """Return the members' weights, equal ones only once, and what joins them.

    A network's or a direction's tensors lie under `<group>/<name>`. The first term that names a
    network also lists its tensors that are stored in another group, and its extra state.
    """
    arrays: Arrays = {}
    groups: dict[int, str] = {}
    stored: dict[str, str] = {}

    def describe_network(model: nn.Module) -> dict[str, Any]:
        if id(model) in groups:
            return {"model": groups[id(model)]}
        group = groups[id(model)] = str(len(groups))
        same, extra = {}, {}
        for name, value in model.state_dict().items():
            if not isinstance(value, Tensor):
                extra[name] = _as_json(value, name)
                continue
            array, key = _as_array(value), f"{group}/{name}"
            first = stored.setdefault(fingerprint(array), key)
            if first == key or array.nbytes < MIN_SHARED_BYTES:
                arrays[key] = array
            else:
                same[name] = first
        return {"model": group, "seed": origin_of(model).seed, "same": same, "extra": extra}

    def describe(term: Term) -> dict[str, Any]:
        described = describe_network(term.model) | {"direction": None, "sign": term.sign}
        if term.direction:
            group = described["direction"] = groups.setdefault(id(term.direction), str(len(groups)))
            arrays.update({f"{group}/{name}": _as_array(t) for name, t in term.direction.items()})
        return described

    return arrays, [
        {
            "terms": list(map(describe, member.terms)),
            "fit": asdict(member.fit),
            "chunk": member.chunk,
            "target_scaling": member.target_scaling and asdict(member.target_scaling),
            "check": _describe_outputs(member, arrays, f"check/{place}"),
        }
        for place, member in enumerate(members)
    ]


def unpack_members(
    arrays: Arrays, members: list[dict[str, Any]], make_model: ModelFactory, device: torch.device
) -> list[Member]:
    """Undo `pack_members`, and refuse a model that no longer computes what the saved one did."""
    described: dict[str, dict[str, Any]] = {}
    for member in members:
        for term in member["terms"]:
            described.setdefault(term["model"], term)

    def tensors(group: str, same: Mapping[str, str]) -> dict[str, Tensor]:
        keys = {key.partition("/")[2]: key for key in arrays if key.startswith(f"{group}/")}
        return {name: torch.from_numpy(arrays[key]) for name, key in (keys | dict(same)).items()}

    @cache
    def network(group: str) -> nn.Module:
        term = described[group]
        # The same draw again, for whatever is random in a model and is not in its state_dict.
        model = build_model(make_model, term.get("seed", derive_seed(0, "weights"))).to(device)
        state = tensors(group, term.get("same", {}))
        for name, own in model.state_dict().items():
            if name in state and isinstance(own, Tensor) and own.layout != torch.strided:
                state[name] = state[name].to_sparse(layout=own.layout)
        try:
            model.load_state_dict(state | term.get("extra", {}))
        except RuntimeError as error:
            raise InputError(f"make_model does not match the saved weights: {error}") from error
        first = next(iter(described))
        return model if group == first else share_frozen(model, network(first))

    def rebuild(term: dict[str, Any]) -> Term:
        model, direction = network(term["model"]), None
        if term["direction"]:
            saved, parameters = tensors(term["direction"], {}), trainable(model)
            if saved.keys() != parameters.keys():
                raise InputError("make_model freezes other parameters than the saved model did.")
            direction = {name: saved[name].to(p) for name, p in parameters.items()}
        return Term(model, direction, term["sign"])

    def restore(saved: dict[str, Any]) -> Member:
        member = Member(list(map(rebuild, saved["terms"])), Fit(**saved["fit"]), saved["chunk"])
        if scaling := saved.get("target_scaling"):
            member = replace(member, target_scaling=TargetScaling(**scaling))
        if check := saved.get("check"):
            member = replace(member, probe=Probe.from_json(check["probe"]))
            _require_same_outputs(member, arrays[check["outputs"]], check["tolerance"])
        return member

    return list(map(restore, members))


def _probe_outputs(member: Member) -> tuple[np.ndarray, float]:
    """Return each term's outputs on the member's probe, and the tolerance for their rounding.

    The terms are kept apart, since their sum may nearly cancel.
    """
    assert member.probe
    model = member.terms[0].model
    x = member.probe.inputs(model)
    with naming_failure(x):
        outputs = torch.stack([evaluate([term], x, member.chunk) for term in member.terms])
        return outputs.numpy(force=True), max(TOLERANCE, rounding_of(model, x) ** 0.5)


def _describe_outputs(member: Member, arrays: Arrays, key: str) -> dict[str, Any] | None:
    """Put a few outputs into `arrays`, and return what is needed to compute them again."""
    if member.probe is None:
        return None
    try:
        arrays[key], tolerance = _probe_outputs(member)
    except InputError as error:
        logger.warning("Warning: loading will not notice an edit to the model. %s", error)
        return None
    return {"probe": asdict(member.probe), "outputs": key, "tolerance": tolerance}


def _require_same_outputs(member: Member, saved: np.ndarray, tolerance: float) -> None:
    found, _ = _probe_outputs(member)
    allowed = tolerance * np.abs(saved[np.isfinite(saved)]).max(initial=0)
    if found.shape != saved.shape or not np.allclose(found, saved, 0, allowed, equal_nan=True):
        raise InputError(
            "The model has changed since it was trained: with the saved weights, it gives other "
            "outputs than it did. Restore its code and arguments, or train it again."
        )


def _as_array(tensor: Tensor) -> np.ndarray:
    dense = tensor.detach().to_dense()
    return (dense.float() if dense.dtype == torch.bfloat16 else dense).numpy(force=True)


def _as_json(value: Any, name: str) -> Any:
    try:
        if json.loads(json.dumps(value, allow_nan=False)) == value:
            return value
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"Cannot save '{name}' without pickling it. Let get_extra_state return one tensor, or "
        "only numbers, strings, lists and dicts with strings as keys."
    )
