"""Settings of a decomposition of the variance, which the library and the workflow share."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ntkvar.config.base import LargeCount, Settings
from ntkvar.config.training import Regime, Training

CLOSED_FORM_SIZE, CROSSED_SIZE = 100, 4
# The jackknife leaves one out, and a variance needs two.
LEAST_CROSSED_SIZE = 3
READ_BY_CLOSED_FORM = {"ridge", "target_scale", "standardise_targets"}
# The closed form is converged anyway, and a run's precision is given to every experiment.
_ALLOWED_IN_CLOSED_FORM = READ_BY_CLOSED_FORM | {"converged", "precision"}


class Design(Settings):
    """Which ensemble is decomposed, and from how many draws."""

    regime: Regime | None = None
    """Train a crossed design in this regime. Without one, the shares are those of the linearised
    model at convergence, and nothing is trained."""
    size: Annotated[LargeCount, Field(ge=2)] | None = None
    """Kernels to draw: by default 100, or 4 with a regime. A crossed design has as many initial
    functions, and trains up to `2 · size² + size` networks."""
    training: Training = Field(default_factory=Training)
    """How each member is trained. Without a regime, only `ridge`, `target_scale` and
    `standardise_targets` apply."""

    @model_validator(mode="after")
    def _check_design(self) -> Self:
        changed = self.training.model_dump(exclude_defaults=True)
        unused = [key for key in changed if key not in _ALLOWED_IN_CLOSED_FORM]
        if self.regime is None and unused:
            raise ValueError(
                f"{unused[0]} applies only to a trained ensemble, so set a regime, such as 'sgd'"
            )
        if self.regime and self.kernels < LEAST_CROSSED_SIZE:
            raise ValueError(
                f"with a regime, size must be at least {LEAST_CROSSED_SIZE}: the shares of a "
                "smaller design have no standard errors"
            )
        if self.training.converged and self.regime not in (None, "lin"):
            raise ValueError(f"converged is for the regime lin, not {self.regime}")
        return self

    @property
    def kernels(self) -> int:
        """The `size`, or its default."""
        return self.size or (CROSSED_SIZE if self.regime else CLOSED_FORM_SIZE)
