"""Writes a run's scalars and preview images, for TensorBoard and as JSON lines."""

import contextlib
import itertools
import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from probgan_tf.storage import outputs
from probgan_tf.storage.files import atomic_write, make_write_error, replace_non_finite
from probgan_tf.storage.run_directory import RunDirectory


class SummaryWriter:
    """Appends to the logs of `run_directory`, after deleting their records beyond `step`."""

    def __init__(self, run_directory: RunDirectory, step: int) -> None:
        self._run_directory = run_directory
        if run_directory.scalars_path.exists():
            _truncate_scalars(run_directory, step)
        for path in run_directory.tensorboard_directory.glob("events.out.tfevents.*"):
            _truncate_event_file(path, step)
        self._writer = tf.summary.create_file_writer(str(run_directory.tensorboard_directory))

    def write_step(
        self, step: int, scalars: Mapping[str, float], preview: Image.Image | None
    ) -> None:
        """Logs `scalars` and any `preview` for `step`. Raises RunError if a write fails."""
        try:
            with self._writer.as_default(step):
                for name, value in scalars.items():
                    if math.isfinite(value):
                        tf.summary.scalar(name, value)
                if preview is not None:
                    tf.summary.image("samples", np.atleast_3d(np.asarray(preview))[None])
            self._writer.flush()
            if preview is not None:
                outputs.preserve_unless_replaceable(
                    self._run_directory.preview_path, outputs.OutputKind.FIGURE
                )
                outputs.write_png(preview, self._run_directory.preview_path)
            # The line comes last, since it marks the step as logged.
            with self._run_directory.scalars_path.open("a") as file:
                file.write(json.dumps({"step": step, **replace_non_finite(scalars)}) + "\n")
        except OSError as error:
            raise make_write_error(self._run_directory.scalars_path, error.strerror) from error
        except tf.errors.OpError as error:
            cause = error.message.split("; ")[-1].splitlines()[0].split(" [Op:")[0]
            raise make_write_error(self._run_directory.tensorboard_directory, cause) from error

    def close(self) -> None:
        """Closes the event file. `write_step` has already flushed it, or raised an error."""
        with contextlib.suppress(tf.errors.OpError):
            self._writer.close()


def _truncate_scalars(run_directory: RunDirectory, last_step: int) -> None:
    line_count = sum(record["step"] <= last_step for record in run_directory.read_scalars())
    with run_directory.scalars_path.open("r+b") as file:
        file.truncate(sum(map(len, itertools.islice(file, line_count))))


def _truncate_event_file(path: Path, last_step: int) -> None:
    records = list(RawEventFileLoader(str(path)).Load())
    retained_records = [record for record in records if Event.FromString(record).step <= last_step]
    if len(retained_records) < len(records):
        with atomic_write(path) as file:
            writer = RecordWriter(file)
            for record in retained_records:
                writer.write(record)
