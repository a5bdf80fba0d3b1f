paper:
  kind: peer_check
  title: Check against neural-tangents
  caption: >-
    Our empirical kernels and converged linearised predictions beside those of neural-tangents, on
    the same weights and in float64. The difference is the largest one, relative to the largest
    entry.
  cases:
    MLP:
      model: {architecture: mlp, width: 64, depth: 3, activation: softplus, sharpness: 2}
      data: {train: mnist, size: 12, eval_size: 4, standardise: true}
    CNN:
      model: {architecture: cnn, width: 8, depth: 5, activation: softplus, sharpness: 2}
      data: {train: cifar10, size: 12, eval_size: 4, standardise: true}

test:
  cases:
    MLP: {model: {width: 8, depth: 2}, data: {size: 2, eval_size: 1}}
    CNN: {model: {width: 2, depth: 2}, data: {size: 2, eval_size: 1}}
