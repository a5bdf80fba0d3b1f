# The activation, the biases and the stopping loss are the calibration's best: docs/assumptions.md.
# Also assumed: the definition of R(f), the classes, the widths, and the numbers
# of members (`size`) and of kernels.
paper:
  kind: trained_gap
  title: Figure 6
  caption: >-
    R(f), the difference between the variances of a trained ensemble and of its linearisation,
    relative to V^c + V^i, against the width.
  panels:
    cnn_cifar10:
      title: CNN on CIFAR-10
      model: {architecture: cnn, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: cifar10, size: 100, classes: [0, 1], eval_size: 100, standardise: true}
      # The gap is a small difference, which TF32 would blur.
      training: {learning_rate: 0.1, stop_loss: 0.025, max_steps: 500000, precision: float32}
      kernels: 200
      curves:
        - {depth: 2, size: 10, widths: [16, 32, 64, 128, 256, 512, 1024]}
        # With 16 channels, one of 100 draws of this CNN came within 3% of diverging at this rate.
        - {depth: 3, size: 10, widths: [32, 64, 128, 256, 512, 1024]}

# Narrow CNNs need a lower rate to be stable on every seed: python -m benchmarks.margins
cpu:
  cells_per_job: 4
  panels:
    cnn_cifar10:
      data: {eval_size: 40}
      training: {learning_rate: 0.02}
      kernels: 20
      curves:
        - {depth: 2, size: 6, widths: [8, 16, 32]}
        - {depth: 3, size: 6, widths: [8, 16, 32]}

demo:
  cells_per_job: 100
  panels:
    cnn_cifar10:
      data: {size: 10, eval_size: 10}
      training: {learning_rate: 0.02}
      kernels: 10
      curves:
        - {depth: 2, size: 3, widths: [8, 16, 32]}
        - {depth: 3, size: 3, widths: [8, 16, 32]}

test:
  cells_per_job: 100
  panels:
    cnn_cifar10:
      data: {size: 6, eval_size: 3}
      training: {learning_rate: 0.02, max_steps: 5}
      kernels: 2
      curves:
        - {depth: 2, size: 2, widths: [2, 4]}
