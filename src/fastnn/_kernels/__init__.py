"""Compiled kernels: arrays in, arrays out. Each has a NumPy twin in `fastnn.reference`."""
