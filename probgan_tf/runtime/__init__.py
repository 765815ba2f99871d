"""Devices, processes, memory, seeds and progress output."""
