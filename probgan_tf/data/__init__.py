"""Datasets, their transforms, labels and batches."""
