paper:
  kind: ensembles
  title: Table 7
  caption: >-
    Ensembles of wide residual networks trained on CIFAR-100 with cross entropy (ce) and squared
    error (mse): test accuracy and out-of-distribution AUROC. Bold beats plain sgd with p < 0.2.
  model: {architecture: wrn, depth: 28, width: 10}
  data: {train: cifar100, size: 50000, ood: [cifar10, svhn, lsun, tin, isun], standardise: true}
  training:
    learning_rate: 0.03 # assumed to stay constant
    momentum: 0.9
    nesterov: true
    weight_decay: 0.0005
    batch_size: 128
    augment: true
  members: 8
  repeats: 5
  variants: [plain, c, a]
  regimes:
    sgd/ce:
      training: {loss: cross_entropy, epochs: 10}
      score: probability_variance # assumed
    sgd/mse: {training: {loss: mse, target_scale: 10, epochs: 30}}
  show_variance: false
  bold_below_p: 0.2 # assumed: Welch's one-sided t-test
  members_per_job: 1

cpu:
  model: {depth: 10, width: 1}
  data: {size: 5000, eval_size: 2000}
  training: {batch_size: 32}
  members: 2
  repeats: 2
  regimes:
    sgd/ce: {training: {epochs: 2}}
    sgd/mse: {training: {epochs: 2, step_factor: 10}}
  members_per_job: 6

demo:
  model: {depth: 10, width: 1}
  data: {size: 64, eval_size: 100}
  training: {batch_size: 16}
  members: 2
  repeats: 2
  regimes:
    sgd/ce: {training: {epochs: 2}}
    sgd/mse: {training: {epochs: 2}}
  members_per_job: 60

test:
  model: {depth: 10, width: 1}
  data: {size: 8, eval_size: 10}
  training: {batch_size: 4}
  members: 2
  repeats: 1
  regimes:
    sgd/ce: {training: {epochs: 1}}
    sgd/mse: {training: {epochs: 1}}
  members_per_job: 60
