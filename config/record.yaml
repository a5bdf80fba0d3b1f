# How the rows of paper_outputs/reference were run: one ensemble each, on 2,000 images a set.
scale: paper
skip: [lsun, tin]
experiments:
  table4:
    <<: &once {repeats: 1, data: {eval_size: 2000}}
    regimes: {sgd: false}
  table5: *once
  table6: *once
  table8: *once
