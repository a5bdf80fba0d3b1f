"""One member of a variant as an ordinary module, for a user's own training loop."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ntkvar.adapters.calling import evaluation_mode, logits_of, plain_autograd
from ntkvar.adapters.check import check_model, check_training
from ntkvar.adapters.conversion import as_inputs
from ntkvar.adapters.draws import (
    draw_model,
    freeze_statistics,
    new_batch_norms,
    set_mode,
    share_frozen,
    training_copy,
)
from ntkvar.adapters.factory import ModelFactory, require_random_factory
from ntkvar.adapters.inputs import Bundle, Inputs
from ntkvar.config.base import Integer, Settings
from ntkvar.errors import InputError
from ntkvar.training.functions import recipe


class _Design(Settings):
    variant: Literal["plain", "c", "a", "d"]
    index: Annotated[Integer, Field(ge=0)]
    seed: Integer


@dataclass
class _State:
    is_checked: bool
    lacks_statistics: bool


def make_member(
    make_model: ModelFactory,
    variant: Literal["plain", "c", "a", "d"] = "plain",
    index: int = 0,
    seed: int = 0,
    *,
    x: Any = None,
) -> "MemberModule":
    """Return member `index` of an ensemble, untrained: it starts as `Ensemble`'s does.

    Args:
        make_model: returns a new, randomly initialised module, as for `Ensemble`.
        variant: `plain` keeps all noise, `c` the kernel's, `a` the initial function's, and `d`
            all of it but decorrelated.
        index: the member's number, from 0.
        seed: the ensemble's seed, the same for all its members.
        x: the training inputs, which set the statistics of a new BatchNorm as in `Ensemble`.
            Without them, the first training batch does.

    Example:
        >>> member = make_member(lambda: torch.nn.Linear(3, 2), "c", index=3)
        >>> optimiser = torch.optim.Adam(member.parameters())
        >>> bool(member(torch.ones(5, 3)).any())
        False
    """
    if variant == "i":
        raise InputError("Variant i needs the kernel of the training set. Use Ensemble for it.")
    design = _Design.parse({"variant": variant, "index": index, "seed": seed})
    draws = recipe(design.variant, design.index)
    with plain_autograd():
        start = draw_model(make_model, design.seed, *draws.start, keeps_half=True)
        require_random_factory(make_model)
        network, initial = training_copy(start), None
        if draws.initial and not draws.cancels:
            initial = draw_model(make_model, design.seed, *draws.initial, keeps_half=True)
        member = MemberModule(network, None if draws.cancels else start, initial)
        if x is not None:
            member.prepare(as_inputs(x, network))
    return member


class MemberModule(nn.Module):
    """`initial(x) + network(x) − start(x)`, of which only `network` is trained.

    It takes the model's own arguments, and returns a tensor: the model's output, or its `logits`.
    The fixed terms, where the variant has them, need no gradient and stay in evaluation mode.
    """

    def __init__(
        self, network: nn.Module, start: nn.Module | None, initial: nn.Module | None
    ) -> None:
        super().__init__()
        self.network, self.start, self.initial = network, start, initial
        # Apart from the attributes, which an evaluation puts back as it found them.
        self._state = _State(is_checked=False, lacks_statistics=bool(new_batch_norms(network)))
        if start is not None and initial is not None and not self._state.lacks_statistics:
            share_frozen(initial, start)
        for fixed in self._fixed():
            fixed.requires_grad_(False)
        trained = set(network.parameters())
        self._shared = [p for fixed in self._fixed() for p in fixed.parameters() if p in trained]

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        if self._state.lacks_statistics and self.training:
            # In Python, once, even under torch.compile.
            first = self._first_batch
            (torch.compiler.disable(first) if torch.compiler.is_compiling() else first)(
                args, kwargs
            )
        elif not self._state.is_checked and not torch.compiler.is_compiling():
            self._first_batch(args, kwargs)
        if self.start is None:
            return logits_of(self.network(*args, **kwargs))
        if any(parameter.requires_grad for parameter in self._shared):
            raise InputError(
                "A frozen part has been unfrozen, and the member's fixed terms use it too. Leave "
                "it trainable in the factory, and hold it back through the optimiser."
            )
        offset = -_on_copies(self.start, args, kwargs)
        if self.initial is not None:
            offset = _on_copies(self.initial, args, kwargs) + offset
        return offset + logits_of(self.network(*args, **kwargs))

    def train(self, mode: bool = True) -> Self:
        """Set the mode of the trained network, except for its frozen parts."""
        self.training = mode
        set_mode(self.network, mode)
        return self

    def prepare(self, x: Inputs) -> None:
        """Check the model on training inputs, and set each new BatchNorm's statistics from them."""
        check_model(self.network, x)
        for model in (self.network, *self._fixed()):
            with evaluation_mode(model):
                freeze_statistics(model, x)
        check_training(self.network, x)
        self._state.is_checked, self._state.lacks_statistics = True, False

    def _fixed(self) -> list[nn.Module]:
        return [model for model in (self.start, self.initial) if model is not None]

    def _first_batch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        leaves, layout = pytree.tree_flatten((args, kwargs))
        lengths = {i: len(t) for i, t in enumerate(leaves) if isinstance(t, Tensor) and t.ndim}
        if len(set(lengths.values())) != 1:
            # Which of these arguments have a row for each point, only the model knows.
            if self._state.lacks_statistics and self.training:
                raise InputError("The model has a new BatchNorm: pass x to make_member.")
            self._state.is_checked = True
            return

        def call(model: nn.Module, tensors: list[Tensor]) -> Any:
            given = dict(enumerate(leaves)) | dict(zip(lengths, tensors, strict=True))
            args, kwargs = pytree.tree_unflatten(given.values(), layout)
            return model(*args, **kwargs)

        with plain_autograd():
            x = Bundle([leaves[i].detach().clone() for i in lengths], call)
            if self.training:
                self.prepare(x)
            else:
                check_model(self.network, x)
        self._state.is_checked = True


def _on_copies(model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """Spare the inputs, which a first layer may overwrite, for the next term."""
    args, kwargs = pytree.tree_map_only(Tensor, torch.clone, (args, kwargs))
    return logits_of(model(*args, **kwargs))
