# Rows of Tables 4 and 6 with one assumed setting changed at a time. The target `calibration`
# chooses the settings; these tables are for trying others.
experiments:
  ensemble_size:
    title: Ensemble size
    caption: Table 6's linearised rows with ensembles of several sizes.
    <<: &calibration_rows
      # All as in Table 6, so that the two share their stored members.
      model:
        architecture: mlp
        width: 1024
        depth: 3
        activation: softplus
        sharpness: 2
        bias_std: 1
      data:
        train: mnist
        size: 1000
        eval_size: 2000
        ood: [fashion_mnist, emnist, kmnist]
        standardise: true
      training: {learning_rate: 0.1, batch_size: 100, stop_loss: 0.025, max_steps: 500000}
      show_variance: false
      members_per_job: 45
    regimes:
      lin/3: {members: 3}
      lin/5: {members: 5}
      lin/10: {members: 10}
      lin/20: {members: 20}
      lin/30: {members: 30}

  other_assumptions:
    title: Other assumed settings
    caption: Table 6's linearised rows with one assumed setting changed at a time.
    <<: *calibration_rows
    members: 5
    variants: [plain, c]
    regimes:
      lin/assumed: {}
      lin/relu: {model: {activation: relu}}
      lin/no-bias: {model: {bias_std: 0}}
      lin/unstandardised: {data: {standardise: false}}
      lin/per-image: {data: {standardise: per_image}}
      lin/upright: {data: {emnist_orientation: upright}}

  # SVHN's images have less contrast than CIFAR-10's, and `per_image` removes that difference.
  # Table 4's AUROCs are test cells, so this table may explain them but must not choose a setting.
  svhn_contrast:
    title: Contrast and SVHN
    caption: >-
      Table 4's linearised rows in a small CNN, with the pixels standardised over the training set
      or within each image.
    model: {architecture: cnn, width: 32, depth: 3, activation: softplus, sharpness: 2, bias_std: 1}
    data: {train: cifar10, size: 500, eval_size: 500, ood: [svhn, isun], standardise: true}
    training: {learning_rate: 0.1, stop_loss: 0.025, max_steps: 500000, fit_initial: stopped}
    members: 5
    variants: [plain, c, a, i]
    show_variance: false
    regimes:
      lin/assumed: {}
      lin/per-image: {data: {standardise: per_image}}
