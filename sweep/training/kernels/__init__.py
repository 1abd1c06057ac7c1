"""Layers of training that a GPU runs faster as one operation, in Triton. `fusing` loads them where they can run.

Their sums are taken in a fixed order, with no atomic writes and no tuning by the clock, so the same input gives the
same bits. Sizes are passed in vectors of channels, so loads are wide without a kernel being compiled for each size.
"""
