"""The measurements that the docs quote. Run each with `python -m`, from the repository root."""
