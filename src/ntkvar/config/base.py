"""What all settings have in common: no unknown keys, and errors that name the key."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ntkvar.errors import InputError


def _refuse_boolean(value: Any) -> Any:
    # YAML reads `yes` and `on` as true, which would otherwise pass as the number 1.
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Integer = Annotated[int, BeforeValidator(_refuse_boolean)]
Number = Annotated[float, BeforeValidator(_refuse_boolean)]
# The upper bounds are far above any real run, so that a slip of the finger stops at once.
Count = Annotated[Integer, Field(ge=1, le=10**12)]
SmallCount = Annotated[Integer, Field(ge=1, le=1000)]
MediumCount = Annotated[Integer, Field(ge=1, le=10_000)]
LargeCount = Annotated[Integer, Field(ge=1, le=100_000)]
Width = Annotated[Integer, Field(ge=1, le=2**20)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]


class Settings(BaseModel):
    """Base of every block of settings. A field's docstring is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {suggest(str(key), list(cls.model_fields))}")
        return values

    @classmethod
    def parse(cls, values: Any, where: str = "") -> Self:
        """Validate `values`. Raise InputError naming each wrong key, prefixed with `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A mistake in a block that others inherit from shows in each; once is enough.
            problems: dict[tuple[Any, ...], str] = {}
            for problem in error.errors():
                problems.setdefault(
                    (problem["loc"][-1:], problem["msg"]), _describe(problem, where)
                )
            raise InputError("\n".join(problems.values())) from None


def suggest(name: str, known: list[str]) -> str:
    """Quote a wrong name, with the nearest known one or else all of them."""
    if nearest := difflib.get_close_matches(name, known, n=1):
        return f"'{name}' (did you mean '{nearest[0]}'?)"
    return f"'{name}' (known: {', '.join(known)})"


def merge(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `overlay` over `base`: mappings merge, and anything else replaces."""
    merged = dict(base)
    for key, value in overlay.items():
        below = merged.get(key)
        both_mappings = isinstance(below, Mapping) and isinstance(value, Mapping)
        merged[key] = merge(merged[key], value) if both_mappings else value
    return merged


def _describe(problem: Mapping[str, Any], where: str) -> str:
    key = ".".join(str(part) for part in (where, *problem["loc"]) if part != "")
    text = problem["msg"].removeprefix("Value error, ")
    if not isinstance(problem["input"], Mapping):
        text += f" (got {problem['input']!r:.200})"
    return f"{key}: {text}" if key else text
