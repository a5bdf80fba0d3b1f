"""An earlier name of `ntkvar.runtime.environment`."""

from ntkvar.runtime.environment import environment_python

__all__ = ["environment_python"]
