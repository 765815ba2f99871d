"""Sampling, prediction, figures and export from a checkpoint."""
