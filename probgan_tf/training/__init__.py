"""The training state, the compiled step, the loop and its hooks."""
