# Claim 9: the best ratio with and without multi-scale training.
# Give the dataset with --data.
claims: blog
grid:
  size: s
  ratio: [4, 8, 16, 32]
  multi_scale: [0, [320, 640]]
  seed: [0, 1, 2]
train:
  epochs: 300
  imgsz: 640
  batch: 64
  optimizer: SGD
  gate_init: random  # as in the blog; the default, identity, measures the attention alone
