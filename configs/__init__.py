"""Presets for `--config`, installed as `probgan_tf.configs`."""
