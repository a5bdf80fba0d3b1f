"""Errors and warnings whose message alone tells the user what to fix."""


class NtkvarError(Exception):
    """Shown without a traceback by the command line and by the workflow's jobs."""


class InputError(NtkvarError, ValueError):
    """An argument or a setting is wrong."""


class DataError(InputError):
    """A file is missing, corrupt, or not what it should be."""


class TooLargeError(InputError):
    """The work is past a size limit, and was not started."""


class NumericalError(NtkvarError, ArithmeticError):
    """A computation diverged, or cannot reach a finite answer."""


class ResultWarning(UserWarning):
    """A result is decided by something other than the data, such as jitter or rounding."""


NEARLY_SINGULAR = (
    "Jitter or rounding decides the result, as the kernel is singular or nearly so. Centre and "
    "scale the inputs, use a float64 model, or set a ridge."
)
