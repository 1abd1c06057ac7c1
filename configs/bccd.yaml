# Does Coordinate Attention help a small detector of blood cells? From scratch and at low resolution.
# Give the dataset with --data. In a clone, results/bccd holds it finished: give --out too, to train it again.
grid:
  size: n
  ratio: [4, 8, 16, 32]
train:
  edition: 1
  epochs: 30
  imgsz: 192
  batch: 16
  nbs: 16
  optimizer: AdamW
  lr0: 0.002
settle: 1.5
budget: 3h
