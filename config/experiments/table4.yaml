# The activation, the biases and the stopping loss are the calibration's best: docs/assumptions.md.
paper:
  kind: ensembles
  title: Table 4
  caption: >-
    Ensembles of CNNs and of their linearisations trained on CIFAR-10: predictive variance on the
    test set, test accuracy and out-of-distribution AUROC. The sgd rows have the larger training set.
  model:
    architecture: cnn
    width: 256
    depth: 3
    activation: softplus # assumed
    sharpness: 2 # assumed
    bias_std: 1 # assumed
  data:
    train: cifar10
    size: 1000
    ood: [cifar100, svhn, lsun, tin, isun]
    standardise: true # assumed
  training:
    learning_rate: 0.1
    momentum: 0.9
    stop_loss: 0.025 # assumed
    max_steps: 500000 # assumed
    fit_initial: stopped # assumed
  members: 10
  repeats: 3
  variants: [plain, c, a, i]
  regimes:
    lin: {}
    gd: {}
    sgd:
      variants: [plain, c, a]
      data: {size: 50000}
      training: {batch_size: 1000}
      members: 5
  claims: [5, 7]
  members_per_job: 20

larger_steps:
  regimes:
    gd: &larger {training: {step_factor: 10, warmup_steps: 300}}
    sgd: *larger

# A narrow network's initial function dwarfs the targets. Trained networks then spend all their few
# steps cancelling it, and their units die, so their targets are scaled up.
cpu:
  model: {width: 32}
  data: {eval_size: 2000}
  members: 5
  repeats: 2
  regimes:
    gd:
      data: {size: 200}
      training: {target_scale: 3, step_factor: 4, epochs: 200}
      members: 3
    sgd:
      data: {size: 5000}
      training: {target_scale: 3, step_factor: 2, batch_size: 50, epochs: 4}
      members: 3
  members_per_job: 22

demo:
  model: {width: 16}
  data: {size: 40, eval_size: 100}
  training: {target_scale: 3, step_factor: 2, epochs: 40}
  members: 2
  repeats: 2
  regimes:
    sgd:
      data: {size: 400}
      training: {batch_size: 40, epochs: 4}
      members: 2
  members_per_job: 60

test:
  model: {width: 4}
  data: {size: 10, eval_size: 20}
  training: {max_steps: 5}
  members: 2
  repeats: 1
  regimes:
    sgd:
      data: {size: 20}
      training: {batch_size: 10}
      members: 2
  members_per_job: 60
