"""What each claim needs in order to hold. The verdicts and every wording take it from here."""

from ntkvar.report.estimates import Criterion

FIRST_ORDER, SECOND_ORDER = Criterion(-1.25, -0.75), Criterion(high=-1.6)
KERNEL_CHANGE = Criterion(-1.3, -0.7)
BOUNDED = Criterion(high=0.25)
AGREEMENT = Criterion(0.7, 1.4)
AUROC_GAPS = {5: 0.02, 6: 0.005}
PROCEDURAL_SHARE, VANISHING_SHARE = Criterion(0, 0.2), Criterion(0, 0.1)


def _around(criterion: Criterion) -> str:
    middle, half = (criterion.low + criterion.high) / 2, (criterion.high - criterion.low) / 2
    return f"{middle:g} ± {half:g}".replace("-", "−")


_FRACTIONS = {0.2: "a fifth", 0.1: "a tenth"}
WITHIN_AGREEMENT = f"within {AGREEMENT.low} to {AGREEMENT.high}"
ORDER_OF_V, ORDER_OF_AUROCS = "V is largest for a and smallest for c", "c has the lowest mean AUROC"
WORDS = {
    1: f"slopes {_around(FIRST_ORDER)}, and below −{-SECOND_ORDER.high}",
    2: f"slope {_around(KERNEL_CHANGE)}",
    3: f"slope below {BOUNDED.high}",
    4: f"median ratio {WITHIN_AGREEMENT}",
    **{number: f"median AUROC gap under {limit}" for number, limit in AUROC_GAPS.items()},
    7: f"{ORDER_OF_V}; on MNIST, {ORDER_OF_AUROCS}",
    8: f"under {_FRACTIONS[PROCEDURAL_SHARE.high]} of one network's variance; "
    f"ratio {WITHIN_AGREEMENT}",
    9: f"under {_FRACTIONS[VANISHING_SHARE.high]} of the first at the largest n",
}
