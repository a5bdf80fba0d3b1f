"""Recognising models whose every line is known, so that nothing about them needs a trial."""

from itertools import takewhile

from torch import nn
from torch.nn.modules import module as every_module

# Each treats a batch's points apart in evaluation mode, and has every kind of derivative.
_KNOWN = {
    *(nn.Sequential, nn.Identity, nn.Flatten, nn.Linear, nn.Conv1d, nn.Conv2d),
    *(nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Tanh, nn.Sigmoid),
    *(nn.Dropout, nn.MaxPool2d, nn.AvgPool2d, nn.BatchNorm1d, nn.BatchNorm2d),
}
_OURS = "ntkvar.models."
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def is_plain(model: nn.Module) -> bool:
    """Whether the model is only common layers and ours, each used once, with no hook."""
    if any(getattr(every_module, f"_global{hooks}") for hooks in _HOOKS):
        return False
    parameters = [parameter for _, parameter in model.named_parameters(remove_duplicate=False)]
    if len(set(parameters)) < len(parameters) or any(p._backward_hooks for p in parameters):
        return False
    leading = takewhile(lambda module: not module._parameters, model.modules())
    if any(getattr(module, "inplace", False) for module in leading):
        return False  # it overwrites its inputs
    return all(map(_is_known, model.modules()))


def _is_known(module: nn.Module) -> bool:
    if type(module) not in _KNOWN and not type(module).__module__.startswith(_OURS):
        return False
    if "forward" in vars(module) or module._compiled_call_impl is not None:
        return False
    mixes_points = getattr(module, "start_dim", 1) < 1 or not getattr(
        module, "track_running_stats", True
    )
    return not mixes_points and not any(getattr(module, hooks) for hooks in _HOOKS)
