# Claim 6: where in the backbone the attention goes.
# Give the dataset with --data.
claims: blog
grid:
  size: s
  ratio: 8
  placement: [all, early, deep, sppf]
  seed: [0, 1, 2]
train:
  epochs: 300
  imgsz: 640
  batch: 64
  optimizer: SGD
  gate_init: random  # as in the blog; the default, identity, measures the attention alone
