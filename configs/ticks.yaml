# The table with ticks: a neck attention, a P2 head and a box loss, alone and in every combination. Pass --data.
grid:
  family: yolov8
  size: n
  seed: [0, 1, 2]
changes:
  CA: {attention: ca, ratio: 8, placement: neck}
  P2: {family: yolov8-p2}
  SIoU: {train: {box_iou: siou}}
rows: all
train:
  epochs: 100
  imgsz: 640
  batch: 16
