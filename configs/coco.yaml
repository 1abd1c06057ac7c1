# The blog's main grid and recipe, for COCO 2017: claims 1 to 5.
# Give the dataset with --data.
claims: blog
grid:
  size: [n, s, m]
  ratio: [4, 8, 16, 32]
  seed: [0]  # 15 runs, as in the blog; a verdict needs more: --seeds 0,1,2
train:
  epochs: 300
  imgsz: 640
  batch: 64
  optimizer: SGD
  gate_init: random  # as in the blog; the default, identity, measures the attention alone
