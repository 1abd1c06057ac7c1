# A small study from scratch at low resolution, on blood cells. Give the dataset with --data.
# In a clone, results/bccd holds it finished: give --out too, to train it again.
grid:
  size: [n, s]
  ratio: [4, 8, 16, 32]
  seed: [0, 1, 2]
train:
  epochs: 30
  imgsz: 192
  batch: 16
  nbs: 16
  optimizer: AdamW
  lr0: 0.002
  gate_init: random  # as in the study; the default, identity, measures the attention alone
