"""The built-in network architectures, and the wrapper for custom ones."""
