# Claim 8: whether CA wants a lower learning rate.
# Give the dataset with --data.
claims: blog
grid:
  size: s
  ratio: 8
  lr0: [0.01, 0.009, 0.008]
  seed: [0, 1, 2]
train:
  epochs: 300
  imgsz: 640
  batch: 64
  optimizer: SGD
  gate_init: random  # as in the blog; the default, identity, measures the attention alone
