"""Slow, obvious versions of the library's fast paths."""

import torch

from ntkvar.config.training import Training


def raw_training(**settings):
    """Settings that train on the targets as they are, as the twins do."""
    return Training(standardise_targets=False, **settings)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def dense_jacobian(model, x, parameters=None):
    """One backward pass for each output of each point: (n·C, parameters)."""
    parameters = [p for p in parameters or model.parameters() if p.requires_grad]
    rows = []
    for output in model(x).flatten():
        parts = torch.autograd.grad(output, parameters, retain_graph=True, materialize_grads=True)
        rows.append(torch.cat([part.to_dense().flatten() for part in parts]))
    return torch.stack(rows)


def dense_kernel(model, x1, x2):
    return dense_jacobian(model, x1) @ dense_jacobian(model, x2).T


def train_with_torch_optim(predict, parameters, targets, training, batches=None):
    """The textbook loop. `batches(epoch)` gives rows; returns the updates taken and last loss."""
    optimiser = torch.optim.SGD(
        parameters,
        lr=training.learning_rate,
        momentum=training.momentum,
        nesterov=training.nesterov,
        weight_decay=training.weight_decay,
    )
    start = [p.detach().clone() for p in parameters]
    loss_of = torch.nn.MSELoss() if training.loss == "mse" else torch.nn.CrossEntropyLoss()
    steps = 0
    for epoch in range(training.epochs or training.max_steps):
        epoch_loss, seen = 0.0, 0
        for rows in batches(epoch) if batches else [torch.arange(len(targets))]:
            loss = loss_of(predict(rows), targets[rows])
            epoch_loss += loss.item() * len(rows) / len(targets)
            seen += len(rows)
            if seen == len(targets) and not training.epochs and epoch_loss < training.stop_loss:
                return steps, epoch_loss
            moved = sum((p - p0).square().sum() for p, p0 in zip(parameters, start, strict=True))
            optimiser.zero_grad()
            (loss + training.ridge * moved).backward()
            ramp = min(1, steps / training.warmup_steps) ** 2 if training.warmup_steps else 1
            optimiser.param_groups[0]["lr"] = training.learning_rate * training.step_factor**ramp
            optimiser.step()
            steps += 1
    return steps, epoch_loss
