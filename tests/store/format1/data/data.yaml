names: [square]
train: images/train
val: images/val
