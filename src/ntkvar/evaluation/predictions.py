"""Evaluating members' predictions, wherever they come from. This imports no torch."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ntkvar.errors import InputError
from ntkvar.evaluation import checks
from ntkvar.evaluation.measure import Key, measure
from ntkvar.evaluation.metrics import METRICS
from ntkvar.evaluation.points import SCORES, Points, describe_points
from ntkvar.evaluation.sampling import jackknife_subsets


def evaluate_predictions(
    outputs: ArrayLike,
    y: ArrayLike,
    ood: Mapping[str, ArrayLike] | None = None,
    *,
    errors: bool = False,
) -> pd.DataFrame:
    """Return `score, set, metric, value`: the fit on the test set, and each score's detection.

    A classifier's outputs are taken as logits, and its probabilities are the mean of the members'
    softmax. Members trained with squared error have no logits: their scores still rank points,
    but `nll`, `brier` and `ece` then mostly reflect the scale of their targets.

    Args:
        outputs: `(members, n, C)` on the test set, or a list of each member's `(n, C)`. One member
            alone has only the scores `entropy`, `max_probability` and `energy`.
        y: labels `(n,)` from 0 to `C − 1`, or 0 and 1 as integers for a single logit. Anything
            else, `(n, C)`, is a regression, whose only score is `variance`.
        ood: the same members' outputs on each out-of-distribution set, by its name.
        errors: add the column `error`, the standard error due to the points and the members. It
            needs three members, and is NaN for `aupr` and `fpr95`.

    Returns:
        On the set `test`, with an empty score: `accuracy` (of the mean output, in percent), `nll`,
        `brier` and `ece`, or else `rmse`. For each score and OOD set: `auroc`, `aupr` and `fpr95`.
        A higher score means less familiar, and out-of-distribution is positive.

    Raises:
        InputError: for members with different outputs, labels out of range, an empty set or NaN.

    Example:
        >>> outputs = np.array([[[2.0, 0], [0, 2]], [[3, 0], [0, 1]]])
        >>> evaluate_predictions(outputs, [0, 0]).head(1)
          score   set    metric  value
        0        test  accuracy   50.0
    """
    ood = {} if ood is None else ood
    checks.check_set_names(ood)
    test = checks.as_outputs(outputs, "outputs")
    targets = checks.as_targets(y, *test.shape[1:])
    classify, subsets = targets.ndim == 1, subsets_for(len(test), errors)
    if classify:
        checks.warn_of_probabilities(test)
    described = {}
    for name, values in ood.items():
        outside = checks.as_outputs(values, f"ood[{name!r}]")
        checks.check_same_ensemble(test.shape, outside.shape, f"ood[{name!r}]")
        described[name] = describe_points(outside, subsets, classify)
    return tabulate(describe_points(test, subsets, classify, targets), described, len(test), errors)


def subsets_for(members: int, errors: bool) -> np.ndarray:
    """Return the whole ensemble, and for `errors` its jackknife."""
    return jackknife_subsets(members)[: None if errors else 1]


def tabulate(test: Points, ood: Mapping[str, Points], members: int, errors: bool) -> pd.DataFrame:
    """Return the frame that both evaluations give."""
    if members == 1:
        test = {k: v for k, v in test.items() if not (k in SCORES and SCORES[k].of_disagreement)}
        if ood and not test.keys() & SCORES.keys():
            raise InputError("A regression's only score is the variance, which needs two members.")
    lines = [
        (*key, sampled.value, sampled.error)
        for key, sampled in measure(test, ood).items()
        if METRICS[key.metric].better
    ]
    frame = pd.DataFrame(lines, columns=[*Key._fields, "value", "error"])
    return frame if errors else frame.drop(columns="error")
