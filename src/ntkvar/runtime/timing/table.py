"""An estimate as text."""

from collections.abc import Mapping

from ntkvar.runtime.cost import Cost, in_turn

# Past this, terms that dominate the real problem may not have shown in the timed one.
ROUGH_STRETCH = 10
HEADINGS = (
    "experiment",
    "jobs",
    "device-hours",
    "longest job",
    "peak memory",
    "PFLOP",
    "steps to stop",
)
BOUND = "≤ is a bound: it counts the cap on steps, though training may stop sooner."
STEPS = (
    "Steps to stop: where training ends at a loss, a network is taken to need the steps that its\n"
    "linearisation took here. On more points than were fitted, their growth is carried on."
)
ROUGH = f"~ is rough: scaled up from under 1/{ROUGH_STRETCH} of the points or the width."


def as_text(jobs: Mapping[str, list[Cost]], tflops: float | None = None) -> str:
    """Return a line for each experiment, the total, and what their marks mean."""
    timed = {name: costs for name, costs in jobs.items() if costs}
    everything = [cost for costs in timed.values() for cost in costs]
    rows = [
        HEADINGS + ((f"hours at {tflops:g} TFLOP/s",) if tflops else ()),
        *(_row(name, costs, tflops) for name, costs in [*timed.items(), ("total", everything)]),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
    lines = [line.rstrip() for line in lines]
    notes = [note for note in (BOUND, ROUGH) if note[0] in rows[-1][2]]
    notes += [STEPS] if in_turn(everything).steps else []
    if untimed := [name for name in jobs if name not in timed]:
        notes.append(f"Not timed: {', '.join(untimed)}.")
    return "\n".join([*lines, "", *notes]).rstrip()


def as_line(name: str, costs: list[Cost]) -> str:
    """Return one experiment's figures, to show as soon as they are known."""
    if not costs:
        return f"{name}: not timed"
    _, *cells = zip(HEADINGS, _row(name, costs, None), strict=True)
    return f"{name}: {', '.join(f'{heading} {cell}' for heading, cell in cells if cell)}"


def _row(name: str, costs: list[Cost], tflops: float | None) -> tuple[str, ...]:
    whole = in_turn(costs)
    marks = BOUND[0] * whole.bound + ROUGH[0] * (whole.stretch > ROUGH_STRETCH)
    petaflop, steps = whole.operations / 1e15, sorted(whole.steps)
    return (
        name,
        f"{len(costs):,}",
        f"{marks} {_hours(whole.seconds)}".strip(),
        _duration(max((cost.seconds for cost in costs), default=0)),
        f"{whole.memory / 2**30:,.1f} GB",
        f"{petaflop:,.0f}" if petaflop >= 100 else f"{petaflop:.3g}",
        " to ".join(f"{n:,}" for n in dict.fromkeys(steps[:1] + steps[-1:])),
        *([_hours(whole.operations / tflops / 1e12)] if tflops else []),
    )


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.{0 if hours >= 100 else 1 if hours >= 1 else 3}f}"


def _duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"
