"""Runs the XLA program of the GPU training step with JAX, on a machine without TensorFlow.

Only `export` and `restore` import the package. The other modules also run on Python 3.12.
"""
