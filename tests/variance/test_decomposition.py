from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from ntkvar import Ensemble, decompose_variance
from ntkvar.errors import InputError, NumericalError, TooLargeError
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.models.parameterised import mlp
from ntkvar.variance.one_hidden_layer import relu_moments, single_point_variances

RNG = np.random.default_rng(0)
X_TRAIN, X_TEST = RNG.normal(size=(8, 12)), RNG.normal(size=(30, 12))
LABELS = np.arange(8) % 2


def network(width=32, outputs=1):
    return partial(mlp, [12], outputs, width=width, depth=2)


def ensemble_variance(make_model, variant, y, size, seed=0, **training):
    ensemble = Ensemble(make_model, variant, "lin", size, seed, converged=True, **training)
    return ensemble.fit(X_TRAIN, y).predict_variance(X_TEST).mean()


WIDE, THREE_CLASSES = network(512, outputs=3), np.arange(8) % 3


@pytest.fixture(scope="module")
def terms():
    return decompose_variance(WIDE, X_TRAIN, THREE_CLASSES, X_TEST, size=150).mean()


@pytest.mark.parametrize("variant", ["c", "d", "plain"])
def test_wide_ensembles_with_a_kernel_for_each_member(terms, variant):
    found = ensemble_variance(WIDE, variant, THREE_CLASSES, size=100)
    assert found == pytest.approx(terms[variant], rel=0.1)


@pytest.mark.parametrize(("variant", "weights"), [("a", (1, 1)), ("i", (0, 2))])
def test_wide_ensembles_with_a_shared_kernel_averaged_over_it(terms, variant, weights):
    found = [ensemble_variance(WIDE, variant, THREE_CLASSES, 10, s) for s in range(12)]
    assert np.mean(found) == pytest.approx(np.dot(weights, terms[["a", "i"]]), rel=0.1)


def test_function_noise_is_that_of_infinite_width(terms):
    nngp, ntk = infinite_kernels(np.vstack([X_TRAIN, X_TEST]))
    residual = np.hstack([-np.linalg.solve(ntk[:8, :8], ntk[:8, 8:]).T, np.eye(30)])
    expected = 3 * np.diag(residual @ nngp @ residual.T).mean()
    assert terms["a"] == pytest.approx(expected, rel=0.02)


def test_one_training_point_gives_the_closed_forms():
    pair = np.array([[1, 1], [-2, 0.5]])
    make_model = partial(mlp, [2], 1, width=512, depth=2, bias_std=0)
    found = decompose_variance(make_model, pair[:1], [3.0], pair[1:], size=500).iloc[0]
    for name, expected in single_point_variances(relu_moments(pair, width=512), 3.0).items():
        assert found[name] == pytest.approx(float(expected), rel=0.2), name


def test_a_model_without_a_last_dense_layer_and_with_a_mean_and_a_ridge():
    def make_model():
        return nn.Sequential(network(128)(), nn.Sigmoid())

    y = np.linspace(0, 1, 8)
    terms = decompose_variance(make_model, X_TRAIN, y, X_TEST, size=100, ridge=0.01).mean()
    found = ensemble_variance(make_model, "d", y, size=200, ridge=0.01)
    assert found == pytest.approx(terms["d"], rel=0.2)


def test_tensors_arrays_labels_targets_and_memory_budgets_agree():
    decompose = partial(decompose_variance, network(), size=4)
    expected = decompose(X_TRAIN, LABELS, X_TEST)
    tensors = map(torch.tensor, (X_TRAIN, LABELS - 0.5, X_TEST))
    pd.testing.assert_frame_equal(decompose(*tensors, standardise_targets=False), expected)
    names = np.array(["cat", "dog"])[LABELS]
    tight = decompose(X_TRAIN, names, X_TEST[:5], memory_mb=1e-3)
    pd.testing.assert_frame_equal(tight, expected[:5], rtol=1e-3, atol=1e-6)
    assert not decompose(X_TRAIN, LABELS, X_TEST, seed=1).equals(expected)
    np.testing.assert_allclose(expected[["a", "c", "i", "cor", "res"]].sum(axis=1), expected["d"])
    assert expected.attrs["jitter"] == 0


def test_batch_norm_and_dropout_make_no_point_depend_on_another():
    def make_model():
        hidden = nn.Linear(12, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout()
        return nn.Sequential(*hidden, nn.Linear(32, 2)).double()

    decompose = partial(decompose_variance, make_model, X_TRAIN, LABELS, size=4)
    pd.testing.assert_frame_equal(decompose(X_TEST[:1]), decompose(X_TEST)[:1])


def test_there_is_no_variance_at_a_training_point():
    table = decompose_variance(network(), X_TRAIN, LABELS, X_TRAIN, size=4)
    assert table.abs().max(axis=None) < 1e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("repeated_target", [-0.5, 0.5], ids=["same", "conflicting"])
def test_a_duplicated_point_counts_once_with_its_mean_target(dtype, repeated_target):
    options = {"x_test": X_TEST, "size": 5, "standardise_targets": False}
    decompose = partial(decompose_variance, lambda: network()().to(dtype), **options)
    y = LABELS - 0.5
    doubled = decompose(np.vstack([X_TRAIN, X_TRAIN[:1]]), np.append(y, repeated_target))
    y[0] = (y[0] + repeated_target) / 2
    assert doubled.attrs["jitter"] > 0
    pd.testing.assert_frame_equal(doubled, decompose(X_TRAIN, y), rtol=1e-3, atol=1e-4)


def test_fewer_parameters_than_points_are_refused_without_a_ridge():
    x = RNG.normal(size=(40, 12))
    decompose = partial(decompose_variance, network(width=1), x, x[:, 0], X_TEST, size=5)
    with pytest.raises(NumericalError, match=r"singular.* Set a ridge"):
        decompose()
    assert (decompose(ridge=1e-3)["d"] > 0).all()


def test_a_kernel_that_float32_cannot_solve_is_drawn_again_in_float64():
    arguments = X_TRAIN.astype(np.float32) + 1000, LABELS, X_TEST.astype(np.float32) + 1000, 3
    expected = decompose_variance(lambda: network()().double(), *arguments)
    pd.testing.assert_frame_equal(decompose_variance(network(), *arguments), expected)


@pytest.mark.parametrize("training", [{}, {"regime": "sgd", "epochs": 3, "batch_size": 4}])
@settings(max_examples=5)
@given(exponents=st.tuples(*[st.integers(-6, 6)] * 2), shift=st.floats(-1e3, 1e3))
def test_rescaling_a_target_column_rescales_its_part_of_each_share(training, exponents, shift):
    def decompose(scales, shift=0.0):
        y = (X_TRAIN[:, :2] + shift) * scales
        make_model = network(outputs=2)
        return decompose_variance(lambda: make_model().double(), X_TRAIN, y, X_TEST, 3, **training)

    first, second = decompose([1, 1e-9]), decompose([1e-9, 1])
    scales = 10.0 ** np.array(exponents)
    expected = scales[0] ** 2 * first + scales[1] ** 2 * second
    found = decompose(scales, shift)
    for name in ("function", "kernel", "interaction", "batches", "d", "plain"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, err_msg=name)


def test_too_many_points_are_refused_before_any_kernel_is_drawn(monkeypatch):
    monkeypatch.delattr("ntkvar.variance.sampling.kernel_matrix")
    x = np.zeros((200_000, 12), np.float32)
    with pytest.raises(TooLargeError, match=r"200,000 training .* GB.* regime="):
        decompose_variance(network(outputs=10), x, np.arange(len(x)) % 10, X_TEST)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 1}, "size"),
        ({"ridge": -1}, "ridge"),
        ({"y_train": LABELS[:3]}, "8 points"),
        ({"x_test": X_TEST[:, :5]}, "x_test has the shape"),
        ({"x_test": X_TEST * np.nan}, "x_test holds NaN"),
        ({"make_model": network()()}, "function that makes"),
        ({"make_model": lambda model=network()(): model}, "identical weights"),  # noqa: B008
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"make_model": network(), "x_train": X_TRAIN, "y_train": LABELS, "x_test": X_TEST}
    with pytest.raises(InputError, match=message):
        decompose_variance(**arguments | change)
