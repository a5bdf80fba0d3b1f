paper:
  kind: ensembles
  title: Table 8
  caption: >-
    Ensembles of AlexNets trained on Fashion-MNIST with cross entropy: test accuracy and
    out-of-distribution AUROC. Bold beats plain sgd with p < 0.2.
  model: {architecture: alexnet, width: 64} # its adaptation to 28×28 is assumed
  data: {train: fashion_mnist, size: 60000, ood: [mnist, emnist, kmnist]}
  training: {loss: cross_entropy, learning_rate: 0.01, momentum: 0.9, batch_size: 512, epochs: 50}
  members: 5 # as the table's caption says; the text says 8
  repeats: 3
  variants: [plain, c, a]
  regimes: {sgd: {}}
  score: probability_variance # assumed
  show_variance: false
  bold_below_p: 0.2 # assumed: Welch's one-sided t-test
  members_per_job: 5

cpu:
  model: {width: 8}
  data: {size: 10000, eval_size: 2000}
  training: {batch_size: 64, epochs: 2}
  members: 3
  members_per_job: 9

demo:
  model: {width: 4}
  data: {size: 500, eval_size: 300}
  training: {batch_size: 32, epochs: 6}
  members: 2
  repeats: 2
  members_per_job: 60

test:
  model: {width: 2}
  data: {size: 20, eval_size: 20}
  training: {batch_size: 10, epochs: 1}
  members: 2
  repeats: 2
  members_per_job: 60
