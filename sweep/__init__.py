"""Coordinate Attention ablations for YOLO detectors."""

__version__ = "0.1.0"
