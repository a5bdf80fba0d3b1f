"""The variants: which draws make up `member_j(x) = g_j(x) + [f(x, θ_t) − f(x, θ_start)]`."""

from typing import NamedTuple

from ntkvar.config.training import Variant

Stream = tuple[str] | tuple[str, int]
SHARED: Stream = ("shared",)


class Recipe(NamedTuple):
    """The random streams of one member's networks."""

    start: Stream
    """That of `θ_start`."""
    initial: Stream | None
    """That of the network behind `g_j`, or None where `g_j` is zero."""
    fitted: bool = False
    """Whether `g_j` is that network's fit to its own outputs, and not the network itself."""

    @property
    def cancels(self) -> bool:
        """Whether `g_j` is `f(·, θ_start)`, which leaves the trained network alone."""
        return self.initial == self.start and not self.fitted


def recipe(variant: Variant, index: int) -> Recipe:
    """Return the draws of member `index`."""
    own = ("member", index)
    return {
        "plain": Recipe(own, own),
        "c": Recipe(own, None),
        "a": Recipe(SHARED, own),
        "i": Recipe(SHARED, own, fitted=True),
        "d": Recipe(own, ("independent", index)),
    }[variant]
