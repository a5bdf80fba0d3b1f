# How the rows of paper_outputs/reference were run: one repeat each, on 2,000 images a set.
scale: paper
skip: [lsun, tin]
experiments:
  table3:
    panels:
      shallow: {curves: [{depth: 2, size: 4, widths: [512, 1024, 2048, 4096]}]}
      deep: {curves: [{depth: 3, size: 1, widths: [512, 1024, 2048, 4096]}]}
  table4:
    <<: &once {repeats: 1, data: {eval_size: 2000}}
    regimes: {sgd: false}
  table5: *once
  table6: *once
  table8: *once
  # These curves were sized by their cost and noise.
  # The noise of V^res grows with the width, so it takes more kernels at smaller widths.
  figure4:
    cells_per_job: 1
    panels:
      mlp_mnist:
        curves:
          - {depth: 2, size: 1000, widths: [64, 128, 256, 512, 1024, 2048, 4096]}
          - {depth: 3, size: 600, widths: [64, 128, 256, 512, 1024, 2048]}
          - {depth: 5, size: 400, widths: [64, 128, 256, 512, 1024, 2048]}
      cnn_mnist:
        curves:
          - {depth: 2, size: 200, widths: [16, 32, 64, 128, 256, 512]}
          - {depth: 3, size: 100, widths: [16, 32, 64, 128, 256, 512]}
          - {depth: 5, size: 100, widths: [16, 32, 64, 128, 256]}
      mlp_cifar10:
        curves:
          - {depth: 2, size: 1000, widths: [64, 128, 256, 512, 1024, 2048, 4096]}
          - {depth: 3, size: 600, widths: [64, 128, 256, 512, 1024, 2048]}
          - {depth: 5, size: 400, widths: [64, 128, 256, 512, 1024, 2048]}
      cnn_cifar10:
        curves:
          - {depth: 2, size: 200, widths: [16, 32, 64, 128, 256]}
          - {depth: 3, size: 100, widths: [16, 32, 64, 128, 256]}
          - {depth: 5, size: 100, widths: [16, 32, 64, 128, 256]}
  figure5:
    cells_per_job: 1
    panels:
      mlp_mnist:
        curves:
          - {depth: 2, size: 100, widths: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
          - {depth: 3, size: 40, widths: [64, 128, 256, 512, 1024, 2048, 4096]}
      cnn_cifar10: {curves: [{depth: 2, size: 30, widths: [16, 32, 64, 128, 256]}]}
  figure6:
    cells_per_job: 1
    panels:
      cnn_cifar10:
        curves:
          - {depth: 2, size: 10, widths: [16, 32, 64, 128]}
          - {depth: 3, size: 10, widths: [16, 32, 64, 128, 256]}
