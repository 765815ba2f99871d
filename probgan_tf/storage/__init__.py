"""Run directories, checkpoints, migrations and output files."""
