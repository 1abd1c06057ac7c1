# Claim 10: YOLOv8s on industrial defects. The blog gives no recipe for it, so this is its COCO one.
# Give the dataset with --data.
claims: blog
grid:
  family: yolov8
  size: s
  ratio: [4, 8, 16, 32]
  seed: [0, 1, 2]
train:
  epochs: 300
  imgsz: 640
  batch: 64
  optimizer: SGD
  gate_init: random  # as in the blog; the default, identity, measures the attention alone
