# The activation, the biases and the stopping loss are the calibration's best: docs/assumptions.md.
# Also assumed: the classes, the widths and the number of networks (`size`).
paper:
  kind: kernel_change
  title: Figure 5
  caption: The relative change of the kernel in training, on two classes, against the width.
  cells_per_job: 9
  panels:
    mlp_mnist:
      title: MLP on MNIST
      model: {architecture: mlp, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: mnist, size: 100, classes: [0, 1], eval_size: 100, standardise: true}
      training: {learning_rate: 0.1, stop_loss: 0.025, max_steps: 500000}
      curves:
        - {depth: 2, size: 10, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
        - {depth: 3, size: 10, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
    cnn_cifar10:
      title: CNN on CIFAR-10
      model: {architecture: cnn, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: cifar10, size: 100, classes: [0, 1], eval_size: 100, standardise: true}
      training: {learning_rate: 0.1, stop_loss: 0.025, max_steps: 500000}
      curves:
        - {depth: 2, size: 10, widths: [16, 32, 64, 128, 256, 512, 1024]}

cpu:
  cells_per_job: 20
  panels:
    mlp_mnist:
      curves:
        - {depth: 2, size: 10, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
        - {depth: 3, size: 10, widths: [64, 128, 256, 512, 1024]}
    cnn_cifar10:
      curves:
        - {depth: 2, size: 10, widths: [8, 16, 32, 64]}

demo:
  cells_per_job: 100
  panels:
    mlp_mnist:
      curves:
        - {depth: 2, size: 16, widths: [512, 2048, 8192]}
    cnn_cifar10:
      data: {size: 10}
      training: {learning_rate: 0.02}
      curves:
        - {depth: 2, size: 2, widths: [8, 16, 32]}

test:
  cells_per_job: 100
  panels:
    mlp_mnist:
      data: {size: 6}
      training: {max_steps: 10}
      curves:
        - {depth: 2, size: 2, widths: [8, 16]}
    cnn_cifar10:
      curves: []
