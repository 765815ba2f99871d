"""The entry point of the trainer processes that tests fork.

The fork server preloads this module, so that each process skips the import of TensorFlow.
Importing does not start TensorFlow's runtime, which would not survive a fork.
"""

import os
import sys

import matplotlib.figure  # noqa: F401
import tensorflow_probability as tfp

import probgan_tf.training.loop  # noqa: F401
from probgan_tf.cli import train

_ = tfp.distributions.Normal  # it loads lazily


def run_train_command(arguments, environment, log_path):
    os.environ.update(environment)
    with open(log_path, "w") as log_file:
        os.dup2(log_file.fileno(), 2)
    sys.exit(train.main(arguments))
