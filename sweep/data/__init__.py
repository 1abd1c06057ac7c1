"""YOLO, COCO, VOC and the demo set, read into one Dataset. Nothing here writes into a user's data."""
