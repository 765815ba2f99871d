"""Configures TensorFlow for the commands. The Python API leaves that to its caller."""

import contextlib
import gc
import importlib
import logging
import os
import sys
from collections.abc import Iterator

# Keras imports these if it can, for audio, files, plots and wrappers that no command uses.
_UNUSED_KERAS_DEPENDENCIES = (
    "h5py",
    "matplotlib",
    "scipy.io",
    "scipy.signal",
    "scipy.sparse",
    "sklearn",
)


@contextlib.contextmanager
def _skip_import_overhead() -> Iterator[None]:
    """Makes Keras's unused dependencies unimportable, and suspends garbage collection."""
    is_first_import = "tensorflow" not in sys.modules
    hidden_names = [name for name in _UNUSED_KERAS_DEPENDENCIES if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden_names))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        if is_first_import:  # later collections, and the one at exit, skip the modules' objects
            gc.freeze()
        gc.enable()
        for name in hidden_names:
            del sys.modules[name]


def start_tensorflow() -> None:
    """Enables oneDNN and GPU memory growth, and imports TensorFlow with its logs suppressed.

    If the user has set TF_CPP_MIN_LOG_LEVEL to show logs, it only sets the environment.
    """
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Otherwise the first process reserves all GPU memory, and `sample` fails during `train`.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    # The native libraries write to stderr while they load, before they read the log level.
    saved_stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        with _skip_import_overhead():
            tf = importlib.import_module("tensorflow")
            importlib.import_module("keras")
        tf.config.list_physical_devices()
    finally:
        os.dup2(saved_stderr, 2)
        os.close(saved_stderr)
    for name in ("tensorflow", "absl", "huggingface_hub"):
        logging.getLogger(name).setLevel(logging.ERROR)
