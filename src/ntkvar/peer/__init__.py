"""An earlier name of `ntkvar.runtime.environment`."""
