# A whole sweep in a few minutes on two CPU cores, on generated surface defects.
data: demo
grid:
  size: n
  ratio: [4, 8, 16, 32]
  seed: 0
train:
  epochs: 14
  imgsz: 128
  batch: 8
  nbs: 8
  optimizer: AdamW
  lr0: 0.003
  warmup_bias_lr: 0
  warmup_epochs: 1
  mosaic: 0
  scale: 0.2
  hsv_s: 0.2
  hsv_v: 0.2
