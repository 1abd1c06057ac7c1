"""Datasets of every format, and the demo set, read into one Dataset. Nothing here writes into a user's data."""
