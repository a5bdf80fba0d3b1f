"""The peers that use torch alone, on the same networks as ours."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from benchmarks.problems import SEED, factory_of, tensors_of, training_of
from benchmarks.worker import Inputs, Work
from ntkvar.adapters.draws import draw_model, freeze_statistics
from ntkvar.config.training import Training
from ntkvar.devices import at_precision, repeatable, resolve_device
from ntkvar.models.layers import reorder_filters
from ntkvar.runtime.device import tune_process
from ntkvar.seeds import derive_seed
from ntkvar.training.batches import PADDING, Batches, send

Batch = tuple[Tensor, Tensor]


@contextmanager
def conditions(device: str) -> Iterator[None]:
    """Give a peer our allocator, and on a GPU TF32 and cuDNN's fastest algorithms of any kind."""
    tune_process(int(os.environ["OMP_NUM_THREADS"]))
    torch.backends.cudnn.benchmark = True
    with at_precision("tf32", resolve_device(device)):
        yield


def jacobian_contraction(inputs: Inputs, device: str) -> Work:
    """Return the work of the NTK as `torch.func` has it: each Jacobian once, then products."""
    model = _member(inputs, 0, device)
    (x,) = tensors_of(inputs, device, "x")
    parameters = {name: p.detach() for name, p in model.named_parameters()}

    def one_point(parameters: dict[str, Tensor], point: Tensor) -> Tensor:
        return torch.func.functional_call(model, parameters, (point[None],))[0]

    @repeatable(x.device)  # a kernel needs float32
    def work() -> np.ndarray:
        each_point = torch.func.vmap(torch.func.jacrev(one_point), (None, 0))
        parts = [j.flatten(2).flatten(0, 1) for j in each_point(parameters, x).values()]
        kernel = sum(part @ part.T for part in parts)
        return kernel.view(len(x), -1, len(x), len(kernel) // len(x)).transpose(1, 2).cpu().numpy()

    return work


def optim_loop(inputs: Inputs, device: str) -> Work:
    """Return the work of a `torch.optim` loop for each member, on tensors that stay in place."""
    x, y = tensors_of(inputs, device, "x", "y")

    def batches(index: int, training: Training) -> Iterator[Batch]:
        for rows, points in _batches(inputs, x, index, training):
            yield points, y[rows]

    return _train_each(inputs, device, batches)


def loader_loop(inputs: Inputs, device: str) -> Work:
    """Return the work of the same loop, fed by torchvision's transforms and a `DataLoader`."""
    from torchvision.transforms import v2  # slow to import, and no other peer needs it

    x, y = tensors_of(inputs, "cpu", "x", "y")
    augment = v2.Compose([v2.RandomCrop(x.shape[-1], PADDING), v2.RandomHorizontalFlip()])

    def batches(index: int, training: Training) -> Iterator[Batch]:
        images = _Images(x, y, augment if training.augment else nn.Identity())
        plain = training.model_copy(update={"augment": False})
        order = [rows.tolist() for rows, _ in _batches(inputs, torch.arange(len(x)), index, plain)]
        # On a CPU, loader processes would only take cores that we do not get either.
        options = {} if device == "cpu" else {"num_workers": 4, "pin_memory": True}
        for batch in DataLoader(images, batch_sampler=order, **options):
            yield tuple(part.to(device, non_blocking=True) for part in batch)

    return _train_each(inputs, device, batches)


def vmapped(inputs: Inputs, device: str) -> Work:
    """Return the work of training all members at once by `vmap`, each on its own batches."""
    x, y, x_test = tensors_of(inputs, device, "x", "y", "x_test")
    indices = range(inputs["members"].item())

    def work(**changes: object) -> np.ndarray:
        training = training_of(inputs).model_copy(update=changes)
        models = [_member(inputs, index, device) for index in indices]
        parameters, _ = torch.func.stack_module_state(models)

        def predict(points: Tensor) -> Tensor:
            return torch.func.vmap(
                lambda own, points: torch.func.functional_call(models[0], own, (points,)),
                (0, 0 if points.ndim > x.ndim else None),
            )(parameters, points)

        batches: Iterable[Tensor | slice] = [slice(None)] * training.epochs
        if inputs["regime"] == "sgd":
            each = [_batches_of(inputs, x, index, training) for index in indices]
            orders = (torch.stack([own.order(e) for own in each]) for e in range(training.epochs))
            per_epoch = each[0].per_epoch
            batches = (
                rows for o in orders for rows in send(o, x.device).tensor_split(per_epoch, 1)
            )
        optimiser = _optimiser(parameters.values(), training)
        for rows in batches:
            optimiser.zero_grad()
            (predict(x[rows]) - y[rows]).square().mean(dim=(1, 2)).sum().backward()
            optimiser.step()
        return predict(x_test).numpy(force=True)

    return work


class _Images(Dataset):
    def __init__(self, x: Tensor, y: Tensor, transform: nn.Module) -> None:
        self._x, self._y, self._transform = x, y, transform

    def __getitem__(self, index: int) -> Batch:
        return self._transform(self._x[index]), self._y[index]


def _train_each(
    inputs: Inputs, device: str, batches: Callable[[int, Training], Iterator[Batch]]
) -> Work:
    x, x_test = tensors_of(inputs, device, "x", "x_test")

    def trained(index: int, training: Training) -> Tensor:
        model = freeze_statistics(_member(inputs, index, device), x).train()
        reorder_filters(model)
        optimiser = _optimiser(model.parameters(), training)
        loss_of = functional.mse_loss if training.loss == "mse" else functional.cross_entropy
        for points, targets in batches(index, training):
            optimiser.zero_grad()
            loss_of(model(points), targets).backward()
            optimiser.step()
        with torch.no_grad():
            return model.eval()(x_test)

    def work(**changes: object) -> np.ndarray:
        training = training_of(inputs).model_copy(update=changes)
        return torch.stack([trained(j, training) for j in range(inputs["members"])]).cpu().numpy()

    return work


def _member(inputs: Inputs, index: int, device: str) -> nn.Module:
    return draw_model(factory_of(inputs), SEED, "member", index).to(device)


def _optimiser(parameters: Iterable[Tensor], training: Training) -> torch.optim.SGD:
    settings = training.model_dump(include={"momentum", "nesterov", "weight_decay"})
    return torch.optim.SGD(parameters, training.learning_rate, fused=True, **settings)


def _batches(
    inputs: Inputs, x: Tensor, index: int, training: Training
) -> Iterator[tuple[Tensor | slice, Tensor]]:
    """Yield the rows and points of the batches that our member sees."""
    batches = _batches_of(inputs, x, index, training)
    for epoch in range(training.epochs):
        yield from batches.epoch(epoch)


def _batches_of(inputs: Inputs, x: Tensor, index: int, training: Training) -> Batches:
    batch_size = training.batch_size if inputs["regime"] == "sgd" else None
    return Batches(x, batch_size, training.augment, derive_seed(SEED, "batches", index))
