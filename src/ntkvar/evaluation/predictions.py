"""Evaluating members' predictions, wherever they come from. This imports no torch."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ntkvar.errors import InputError
from ntkvar.evaluation import checks
from ntkvar.evaluation.measure import Key, measure
from ntkvar.evaluation.metrics import (
    FALSE_POSITIVE_RATES,
    METRICS,
    reliability_bins,
    true_positive_rates,
)
from ntkvar.evaluation.points import SCORES, Points, describe_points
from ntkvar.evaluation.reading import OutputType, Reading, Statement, Task
from ntkvar.evaluation.sampling import jackknife_subsets


def evaluate_predictions(
    outputs: ArrayLike,
    y: ArrayLike,
    ood: Mapping[str, ArrayLike] | None = None,
    *,
    task: Task | None = None,
    output_type: OutputType | None = None,
    errors: bool = False,
) -> pd.DataFrame:
    """Return `score, set, metric, value`: the fit on the test set, and each score's detection.

    A classifier's probabilities are the mean of its members'.

    Args:
        outputs: `(members, n, C)` on the test set, or a list of each member's `(n, C)`. One member
            alone has only the scores `entropy`, `max_probability` and `energy`.
        y: labels `(n,)` from 0, or one-hot rows; or the values `(n, C)` of a regression, whose
            only score is `variance`.
        ood: the same members' outputs on each out-of-distribution set, by its name.
        task: `classification` or `regression`. By default it is inferred from `y`.
        output_type: a classifier's `logits`, `probabilities` or `log_probabilities`, of which only
            logits have an `energy`. By default it is inferred from the outputs. `raw` outputs, as
            of a fit by squared error, are scored as logits, but have no `nll`, `brier` or `ece`.
        errors: add the column `error`, the standard error due to the points and the members. It
            needs three members, and is NaN for `aupr` and `fpr95`.

    Returns:
        On the set `test`, with an empty score: `accuracy` (of the mean output, in percent), `nll`,
        `brier` and `ece`, or else `rmse`. For each score and OOD set: `auroc`, `aupr` and `fpr95`.
        A higher score means less familiar, and out-of-distribution is positive. `attrs` holds
        the curves for `ntkvar.plot.roc` and `ntkvar.plot.reliability`.

    Raises:
        InputError: for members with different outputs, labels out of range, an empty set or NaN,
            and if `task` or `output_type` is neither given nor evident.

    Example:
        >>> outputs = np.array([[[2.0, 0], [0, 2]], [[3, 0], [0, 1]]])
        >>> evaluate_predictions(outputs, [0, 0]).head(1)
          score   set    metric  value
        0        test  accuracy   50.0
    """
    ood = {} if ood is None else ood
    checks.check_set_names(ood)
    test = checks.as_outputs(outputs, "outputs")
    rows, subsets = checks.as_target_rows(y), subsets_for(len(test), errors)
    checks.check_count(rows, test.shape[1])
    stated = Statement.parse({"task": task, "output_type": output_type})
    reading = Reading.of(test, rows, stated)
    reading.check(test, "the test set", stated)
    targets = checks.as_targets(rows, test.shape[2], reading.classifies)
    described = {}
    for name, values in ood.items():
        outside = checks.as_outputs(values, what := f"ood[{name!r}]")
        checks.check_same_ensemble(test.shape, outside.shape, what)
        reading.check(outside, what, stated)
        described[name] = describe_points(outside, subsets, reading)
    return tabulate(describe_points(test, subsets, reading, targets), described, len(test), errors)


def subsets_for(members: int, errors: bool) -> np.ndarray:
    """Return the whole ensemble, and for `errors` its jackknife."""
    return jackknife_subsets(members)[: None if errors else 1]


def tabulate(test: Points, ood: Mapping[str, Points], members: int, errors: bool) -> pd.DataFrame:
    """Return the frame that both evaluations give."""
    if members == 1:
        test = {k: v for k, v in test.items() if not (k in SCORES and SCORES[k].of_disagreement)}
        test.pop("spread", None)
        if ood and not test.keys() & SCORES.keys():
            raise InputError("A regression's only score is the variance, which needs two members.")
    lines = [
        (*key, sampled.value, sampled.error)
        for key, sampled in measure(test, ood).items()
        if METRICS[key.metric].better
    ]
    frame = pd.DataFrame(lines, columns=[*Key._fields, "value", "error"])
    frame = frame if errors else frame.drop(columns="error")
    curves = [
        (score, name, x, y)
        for score in filter(test.__contains__, SCORES)
        for name, points in ood.items()
        for x, y in zip(
            FALSE_POSITIVE_RATES, true_positive_rates(test[score][0], points[score][0]), strict=True
        )
    ]
    # As lists, since pandas compares `attrs` when it joins frames, and writes them as JSON.
    frame.attrs = {
        "roc": pd.DataFrame(curves, columns=["score", "set", "x", "y"]).to_dict("list"),
        "reliability": reliability_bins({k: v[0] for k, v in test.items()}).to_dict("list"),
    }
    return frame
