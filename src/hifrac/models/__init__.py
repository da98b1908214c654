"""A fitted model: what it is, how it is stored, and how it turns galaxies into distributions of HI mass.

To follow a prediction, read `model` (tables in and out) and then `inference` (the calculation). Those draw on
`networks` for the architectures, `model_file` for the weights and the calibration, and `mixture` for the result. Every
fit maximises the one likelihood in `likelihood`.

This module imports nothing, since the command line loads `compilation_cache` before it knows whether it needs JAX.
"""
