# The activation, the biases and the stopping loss are the calibration's best: docs/assumptions.md.
paper:
  kind: ensembles
  title: Table 5
  caption: >-
    Ensembles of MLPs and of their linearisations trained on MNIST: predictive variance on the test
    set, test accuracy and out-of-distribution AUROC.
  model:
    architecture: mlp
    width: 1024
    depth: 3
    activation: softplus # assumed
    sharpness: 2 # assumed
    bias_std: 1 # assumed
  data:
    train: mnist
    size: 50000
    ood: [fashion_mnist, emnist, kmnist]
    standardise: true # assumed
  training:
    learning_rate: 0.1
    momentum: 0.9
    batch_size: 1000 # assumed
    stop_loss: 0.025 # assumed
    max_steps: 500000 # assumed
  members: 5
  repeats: 3
  variants: [plain, c, a]
  regimes: {sgd: {}, lin: {}}
  claims: [5, 7]
  members_per_job: 15

larger_steps:
  regimes:
    sgd: {training: {step_factor: 12, warmup_steps: 500}}

cpu:
  model: {width: 256}
  data: {size: 5000, eval_size: 2000}
  regimes:
    sgd: {training: {batch_size: 100, step_factor: 12, warmup_steps: 500}}
  repeats: 1
  members_per_job: 6

demo:
  model: {width: 128}
  data: {size: 300, eval_size: 500}
  training: {batch_size: 100, step_factor: 8, warmup_steps: 50}
  members: 3
  repeats: 2
  members_per_job: 60

test:
  model: {width: 32}
  data: {size: 40, eval_size: 40}
  training: {batch_size: 20, step_factor: 4, max_steps: 200}
  members: 2
  repeats: 2
  members_per_job: 60
