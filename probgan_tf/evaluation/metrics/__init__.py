"""Metrics, as functions from arrays to numbers."""
