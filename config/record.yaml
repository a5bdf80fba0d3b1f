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
