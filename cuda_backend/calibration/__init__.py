"""Measuring the time model's constants on a real GPU. gpusim/timing/constants.py says what each one means.

`microbenchmarks.cu` has the kernels, `bench` times them, and `measurements` turns those times into the constants.
"""
