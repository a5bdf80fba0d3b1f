scale: test
datasets: {own: {train: train.npz, test: test.npz}, far: {test: far.npz}}
experiments:
  built_in:
    model: {architecture: mlp, width: 8}
    data: &data {train: own, ood: [far], standardise: true}
    training: {stop_loss: 0.05, batch_size: 6}
    variants: [c]
    regimes: [sgd, lin]
    members: 2
  own_model:
    model: {architecture: "released_net:make"}
    data: *data
    training: {epochs: 3}
    variants: [plain]
    members: 2
  sources:
    kind: decomposition
    model: {architecture: mlp, width: 16}
    data: *data
    size: 4
  change:
    kind: kernel_change
    panels:
      only:
        model: {architecture: mlp}
        data: {train: own}
        training: {stop_loss: 0.05, learning_rate: 0.1}
        curves: [{depth: 2, widths: [8, 16, 32], size: 2}]
