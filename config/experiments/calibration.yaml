# The settings that the paper omits, tried together on its calibration cells: docs/assumptions.md.
paper:
  kind: calibration
  title: Calibration
  caption: >-
    Candidates for the settings that the paper omits, ranked by their distance from its calibration
    cells in Tables 3, 4 and 6.
  sharpness: [1, 2, 3, 5, relu]
  bias_std: [0, 0.5, 1]
  stop_loss: [0.015, 0.02, 0.025, 0.03]
  table6:
    model: {architecture: mlp, width: 1024, depth: 3}
    data:
      train: mnist
      size: 1000
      ood: [fashion_mnist, emnist, kmnist]
      eval_size: 2000
      standardise: true
    training: {learning_rate: 0.1, max_steps: 500000}
    members: [10, 20, 30]
    seeds: 3
  table4:
    model: {architecture: cnn, width: 256, depth: 3}
    data: {train: cifar10, size: 1000, eval_size: 500, standardise: true}
    training: {learning_rate: 0.1, max_steps: 500000, fit_initial: stopped}
    members: [3] # V is unbiased at any size
  table3:
    model: {architecture: mlp}
    data: {train: mnist, size: 500, eval_size: 1, standardise: true}
    training: {learning_rate: 0.1, max_steps: 500000, step_factor: 8, warmup_steps: 500}
    members: [10]
    shapes: [[2, 512], [2, 1024], [3, 512], [3, 1024]]

# At 64 channels the variances of c and a are near those of the full width; plain and i are not.
cpu:
  sharpness: [1, 2, 3, relu]
  bias_std: [0, 1]
  finalists: 2
  table6: {data: {eval_size: 1000}, members: [10, 20]}
  table4: {model: {width: 64}, data: {eval_size: 200}, members: [2]}
  table3: {members: [3], shapes: [[2, 512], [2, 1024], [3, 512]]}

demo: &small
  sharpness: [2, relu]
  bias_std: [1]
  stop_loss: [0.03, 0.05]
  finalists: 1
  table6: {model: {width: 32}, data: {size: 20, eval_size: 30}, members: [2, 3], seeds: 2}
  table4: {model: {width: 4}, data: {size: 10, eval_size: 10}, members: [2], seeds: 1}
  table3: {data: {size: 10}, members: [2], shapes: [[2, 512]], seeds: 1}

test: *small
