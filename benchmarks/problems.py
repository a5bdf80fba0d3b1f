"""What the sides that use torch have in common: conditions, models and data."""

import os
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from benchmarks.worker import Inputs
from ntkvar.adapters.factory import ModelFactory, model_factory
from ntkvar.config.training import ModelSettings, Training
from ntkvar.devices import repeatable, resolve_device
from ntkvar.runtime.device import tune_process

SEED = 0
# Dropout at this rate costs what it always does and drops nothing, so the sides' results agree.
NO_DROPOUT = 1e-12


def conditions(device: str) -> AbstractContextManager[None]:
    """Set the process up as a job of the pipeline is."""
    tune_process(int(os.environ["OMP_NUM_THREADS"]))
    return repeatable(resolve_device(device))


def factory_of(inputs: Inputs) -> ModelFactory:
    """Return the factory of a case's model."""
    settings = ModelSettings.model_validate_json(inputs["model"].item())
    make_model = model_factory(settings, inputs["x"].shape[1:], inputs["outputs"].item())

    def make() -> nn.Module:
        model = make_model()
        for layer in model.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = NO_DROPOUT
        return model

    return make


def training_of(inputs: Inputs) -> Training:
    """Return how a case trains."""
    training = Training.model_validate_json(inputs["training"].item())
    # The targets are already as the loss sees them.
    changes = {"precision": inputs["precision"].item(), "standardise_targets": False}
    return training.model_copy(update=changes)


def tensors_of(inputs: Inputs, device: str, *names: str) -> list[Tensor]:
    """Return some of a case's arrays on the device."""
    return [torch.from_numpy(inputs[name]).to(device) for name in names]
