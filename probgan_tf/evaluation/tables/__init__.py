"""Evaluates synthetic tables."""
