# Claim 7: CA against other attention modules.
# Give the dataset with --data.
claims: blog
grid:
  size: s
  attention: [ca, ca-paper, se, cbam, ca+se]
  ratio: 8
  seed: [0, 1, 2]
train:
  epochs: 300
  imgsz: 640
  batch: 64
  optimizer: SGD
  gate_init: random  # as in the blog; the default, identity, measures the attention alone
