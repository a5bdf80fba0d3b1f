# The activation, the biases and the stopping loss are the calibration's best: docs/assumptions.md.
# Also assumed: all ten classes, and the number of networks (`size`).
paper:
  kind: kernel_change
  table: true
  title: Table 3
  caption: >-
    The relative change of the kernel in training, for MLPs on a subset of MNIST, by depth and
    width.
  cells_per_job: 4
  panels:
    shallow:
      title: one hidden layer
      model: {architecture: mlp, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: mnist, size: 500, eval_size: 1, standardise: true}
      training: {learning_rate: 0.1, stop_loss: 0.025, max_steps: 500000}
      curves:
        - {depth: 2, size: 10, widths: [512, 1024, 2048, 4096]}
    deep:
      title: two hidden layers
      model: {architecture: mlp, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: mnist, size: 500, eval_size: 1, standardise: true}
      training: {learning_rate: 0.1, stop_loss: 0.025, max_steps: 500000}
      curves:
        - {depth: 3, size: 10, widths: [512, 1024, 2048, 4096]}

larger_steps:
  panels:
    shallow: &larger {training: {step_factor: 8, warmup_steps: 500}}
    deep: *larger

cpu:
  panels:
    shallow:
      training: {step_factor: 12, warmup_steps: 500}
      curves:
        - {depth: 2, size: 10, widths: [512, 1024, 2048, 4096]}
    deep:
      training: {step_factor: 12, warmup_steps: 500}
      curves:
        - {depth: 3, size: 3, widths: [512, 1024, 2048]}

demo:
  panels:
    shallow:
      data: {size: 100}
      training: {step_factor: 8, warmup_steps: 150}
      curves:
        - {depth: 2, size: 4, widths: [512, 1024, 2048, 4096]}
    deep:
      data: {size: 50}
      training: {step_factor: 8, warmup_steps: 150}
      curves:
        - {depth: 3, size: 3, widths: [512, 1024, 2048]}

test:
  cells_per_job: 100
  panels:
    shallow:
      data: {size: 10}
      training: {step_factor: 2, warmup_steps: 3, max_steps: 10}
      curves:
        - {depth: 2, size: 2, widths: [8, 16]}
    deep:
      curves: []
