# The activation, the biases and the stopping loss are the calibration's best: docs/assumptions.md.
paper:
  kind: ensembles
  title: Table 6
  caption: >-
    Full-batch and stochastic gradient descent, for ensembles of MLPs and of their linearisations
    trained on a subset of MNIST: test accuracy and out-of-distribution AUROC.
  model:
    architecture: mlp
    width: 1024
    depth: 3
    activation: softplus # assumed
    sharpness: 2 # assumed
    bias_std: 1 # assumed
  data:
    train: mnist
    size: 1000
    ood: [fashion_mnist, emnist, kmnist]
    standardise: true # assumed
  training:
    learning_rate: 0.1
    momentum: 0.9
    batch_size: 100
    stop_loss: 0.025 # assumed
    max_steps: 500000 # assumed
  members: 20 # assumed
  variants: [plain, c, a]
  regimes: {sgd-lin: {}, sgd: {}, lin: {}, gd: {}}
  show_variance: false
  claims: [5, 6]
  members_per_job: 60

larger_steps:
  regimes:
    sgd-lin: &larger {training: {step_factor: 12, warmup_steps: 500}}
    sgd: *larger
    gd: *larger

cpu:
  data: {eval_size: 2000}
  regimes:
    sgd-lin: {<<: *larger, members: 10}
    sgd: {<<: *larger, members: 10}
    gd: {<<: *larger, members: 3}
  members_per_job: 15

demo:
  model: {width: 128}
  data: {size: 100, eval_size: 500}
  training: {batch_size: 50, step_factor: 8, warmup_steps: 50}
  members: 5
  members_per_job: 60

test:
  model: {width: 32}
  data: {size: 30, eval_size: 40}
  training: {batch_size: 15, step_factor: 4, max_steps: 200}
  members: 2
  members_per_job: 60
