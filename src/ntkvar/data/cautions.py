"""Notes on data whose results would be decided by something else, such as rounding or a scale."""

import numpy as np

from ntkvar.progress import logger

WARNING = "Warning: "
_COARSE = 0.01  # a rounding error, as a share of the standard deviation
_FAR = 3  # a distance from the training values, in units of their range
_said: set[str] = set()


def on_rounding(stored: np.ndarray, what: str) -> list[str]:
    """Warn of a column whose spread is too small for float32 beside its size, as of timestamps."""
    if np.can_cast(stored.dtype, np.float32):
        return []
    columns = stored.reshape(len(stored), -1)
    errors = np.abs(columns - columns.astype(np.float32)).max(axis=0)
    is_coarse = (errors > _COARSE * columns.std(axis=0)) & (np.ptp(columns, axis=0) > 0)
    return [
        f"{WARNING}float32 rounds column {at} of the {what} by up to {errors[at]:.2g}, and its "
        f"standard deviation is {columns[:, at].std():.2g}. Subtract its mean before saving it."
        for at in np.flatnonzero(is_coarse)[:1]
    ]


def on_range(train: np.ndarray, queries: np.ndarray) -> list[str]:
    """Warn of a feature in which `queries` lie far outside. All pixels of images count as one."""
    width = train.shape[1] if train.ndim == 2 else 1
    train, queries = train.reshape(-1, width), queries.reshape(-1, width)
    low, high, least, most = train.min(0), train.max(0), queries.min(0), queries.max(0)
    is_far = (np.maximum(low - least, most - high) > _FAR * (high - low)) & (high > low)
    return [
        f"{WARNING}{f'feature {at} runs' if width > 1 else 'values run'} from {least[at]:.4g} to "
        f"{most[at]:.4g} here, far outside the training points' {low[at]:.4g} to {high[at]:.4g}. "
        "Check that both are in the same units."
        for at in np.flatnonzero(is_far)[:1]
    ]


def announce(notes: list[str]) -> None:
    """Log the warnings among `notes`, each once in a process."""
    for note in notes:
        if WARNING in note and note not in _said:
            _said.add(note)
            logger.warning("%s", note)
