# The PNC notes publish no number, so no size here is the paper's. These take under half an hour
# on a GPU. With `form: trained`, the grid alone trains some 54,000 networks.
paper:
  kind: pnc
  title: The PNC predictor
  caption: >-
    The procedural-noise-correcting predictor h* = ĥ − φ' + ŝ: its error, its variance and its
    intervals. Unless a table names other data, each of x's d coordinates is uniform in [0, 0.2]
    and y is the sum of their sines, with noise of standard deviation 0.001.
  parts_per_job: 4
  cost: {points: 128, width: 4096, training_sets: 20, networks: 16}
  draws: {points: 128, width: 4096, runs: 100, mean_networks: [1, 4, 16, 64, 256, 1024]}
  terms: {points: [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096]}
  routes: {points: 1024, functions: 256}
  recovery: {points: 128}
  grid:
    dimensions: [2, 4, 8, 16]
    points: [128, 256, 512, 1024]
    runs: 100
    intervals: {form: kernel, refits: 4}
  shapes: {points: 200, runs: 200}
  diabetes: {folds: 10}

# A ridge ten times larger converges in a third of the steps.
cpu:
  cost: {ridge: 0.01, training_sets: 6, networks: 8}
  draws: {ridge: 0.01, points: 64, width: 1024, runs: 60, mean_networks: [1, 4, 16, 64, 256, 1024]}

demo:
  parts_per_job: 100
  cost: {ridge: 0.03, points: 64, width: 1024, training_sets: 5, networks: 4}
  draws: {ridge: 0.03, points: 32, width: 256, runs: 24, mean_networks: [1, 4, 16, 64, 256]}
  terms: {points: [4, 8, 16, 32, 64, 128, 256, 512, 1024]}
  routes: {points: 256, functions: 64}
  grid: {points: [128, 256], runs: 30}
  shapes: {runs: 20}

test:
  parts_per_job: 100
  cost: {ridge: 0.3, points: 16, width: 64, training_sets: 2, networks: 2}
  draws: {ridge: 0.3, points: 16, width: 64, runs: 2, mean_networks: [1, 4]}
  terms: {points: [8, 32]}
  routes: {points: 16, functions: 8}
  recovery: {points: 8}
  grid: {dimensions: [2], points: [16, 32], runs: 2}
  shapes: {points: 16, runs: 1}
  diabetes: {folds: 2}
