"""The kernels again, in plain NumPy and as short as the equations.

Each module mirrors the kernel module of the same name, function for function. Select them with
``fastnn.use_kernels("reference")``. They ignore their `team` argument.
"""
