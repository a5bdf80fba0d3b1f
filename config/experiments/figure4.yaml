# The activation and the biases are the calibration's best: docs/assumptions.md.
# Also assumed: the classes, the test points, the widths and the number of kernels (`size`).
paper:
  kind: variance_scaling
  title: Figure 4
  caption: >-
    The terms of the variance of converged, linearised ensembles against the width, for MLPs and
    CNNs on two classes of MNIST and of CIFAR-10.
  cells_per_job: 7
  panels:
    mlp_mnist:
      title: MLP on MNIST
      model: {architecture: mlp, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: mnist, size: 100, classes: [0, 1], eval_size: 100, standardise: true}
      curves:
        - {depth: 2, size: 200, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
        - {depth: 3, size: 200, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192]}
        - {depth: 5, size: 200, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192]}
    cnn_mnist:
      title: CNN on MNIST
      model: {architecture: cnn, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: mnist, size: 100, classes: [0, 1], eval_size: 100, standardise: true}
      curves:
        - {depth: 2, size: 200, widths: [16, 32, 64, 128, 256, 512, 1024]}
        - {depth: 3, size: 200, widths: [16, 32, 64, 128, 256, 512, 1024]}
        - {depth: 5, size: 200, widths: [16, 32, 64, 128, 256, 512, 1024]}
    mlp_cifar10:
      title: MLP on CIFAR-10
      model: {architecture: mlp, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: cifar10, size: 100, classes: [0, 1], eval_size: 100, standardise: true}
      curves:
        - {depth: 2, size: 200, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
        - {depth: 3, size: 200, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192]}
        - {depth: 5, size: 200, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192]}
    cnn_cifar10:
      title: CNN on CIFAR-10
      model: {architecture: cnn, activation: softplus, sharpness: 2, bias_std: 1}
      data: {train: cifar10, size: 100, classes: [0, 1], eval_size: 100, standardise: true}
      curves:
        - {depth: 2, size: 200, widths: [16, 32, 64, 128, 256, 512, 1024]}
        - {depth: 3, size: 200, widths: [16, 32, 64, 128, 256, 512, 1024]}
        - {depth: 5, size: 200, widths: [16, 32, 64, 128, 256, 512, 1024]}

cpu:
  cells_per_job: 14
  panels:
    mlp_mnist:
      data: {eval_size: 40}
      curves:
        - {depth: 2, size: 200, widths: [128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
        - {depth: 3, size: 50, widths: [128, 256, 512, 1024, 2048]}
        - {depth: 5, size: 40, widths: [128, 256, 512, 1024]}
    cnn_mnist:
      data: {eval_size: 40}
      curves:
        - {depth: 2, size: 50, widths: [8, 16, 32, 64, 128]}
        - {depth: 3, size: 30, widths: [8, 16, 32, 64]}
        - {depth: 5, size: 30, widths: [8, 16, 32, 64]}
    mlp_cifar10:
      data: {eval_size: 40}
      curves:
        - {depth: 2, size: 80, widths: [128, 256, 512, 1024, 2048, 4096, 8192]}
        - {depth: 3, size: 50, widths: [128, 256, 512, 1024]}
        - {depth: 5, size: 40, widths: [128, 256, 512, 1024]}
    cnn_cifar10:
      data: {eval_size: 40}
      curves:
        - {depth: 2, size: 50, widths: [8, 16, 32, 64, 128]}
        - {depth: 3, size: 30, widths: [8, 16, 32, 64]}
        - {depth: 5, size: 30, widths: [8, 16, 32, 64]}

# MNIST is real here, so its curves get the time. Widths far apart give a slope the least noise.
demo:
  cells_per_job: 100
  panels:
    mlp_mnist:
      data: {eval_size: 40}
      curves:
        - {depth: 2, size: 200, widths: [128, 512, 2048]}
        - {depth: 3, size: 100, widths: [128, 512, 2048]}
    cnn_mnist:
      data: {eval_size: 20}
      curves:
        - {depth: 2, size: 30, widths: [16, 64, 256]}
    mlp_cifar10:
      data: {size: 20, eval_size: 10}
      curves:
        - {depth: 2, size: 15, widths: [64, 128, 256]}
    cnn_cifar10:
      data: {size: 20, eval_size: 10}
      curves:
        - {depth: 2, size: 15, widths: [4, 8, 16]}

test:
  cells_per_job: 100
  panels:
    mlp_mnist:
      data: {size: 6, eval_size: 3}
      curves:
        - {depth: 2, size: 3, widths: [8, 16]}
    cnn_mnist:
      curves: []
    mlp_cifar10:
      curves: []
    cnn_cifar10:
      curves: []
