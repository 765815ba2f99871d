"""Evaluates generators and classifiers against real data."""
