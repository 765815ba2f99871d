"""The paths and the lock of a run directory."""

import contextlib
import dataclasses
import fcntl
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from probgan_tf.errors import RunError
from probgan_tf.storage.files import PARTIAL_SUFFIX

_LOCK_FILE_NAME = ".lock"
_CHECKPOINT_NAME_PATTERN = re.compile(r"step-\d{9}\.npz")


@dataclasses.dataclass(frozen=True)
class RunDirectory:
    """The files of one run under `root`, which need not exist yet."""

    root: Path

    @property
    def config_path(self) -> Path:
        return self.root / "config.yaml"

    @property
    def scalars_path(self) -> Path:
        return self.root / "scalars.jsonl"

    @property
    def tensorboard_directory(self) -> Path:
        return self.root / "tensorboard"

    @property
    def preview_path(self) -> Path:
        return self.root / "samples.png"

    @property
    def best(self) -> RunDirectory:
        """The subdirectory of the best checkpoint, which can be loaded as a run directory."""
        return RunDirectory(self.root / "best")

    @property
    def finished(self) -> RunDirectory:
        """The subdirectory of the final checkpoints from before each extension of the run."""
        return RunDirectory(self.root / "finished")

    def get_checkpoint_path(self, step: int) -> Path:
        """Returns the path of the checkpoint of `step`. The paths sort by step."""
        return self.root / "checkpoints" / f"step-{step:09d}.npz"

    def list_checkpoints(self) -> list[Path]:
        """Returns the checkpoint files, newest first."""
        paths = sorted(self.root.glob("checkpoints/*"), reverse=True)
        return [path for path in paths if _CHECKPOINT_NAME_PATTERN.fullmatch(path.name)]

    def list_previews(self) -> list[Path]:
        """Returns the preview and the backups of its edited versions."""
        return [self.preview_path, *self.root.glob(f"{self.preview_path.stem}.backup-*.png")]

    def read_scalars(self) -> Iterator[dict[str, Any]]:
        """Yields the record of each logged step, up to the first truncated or invalid line."""
        if not self.scalars_path.exists():
            return
        lines = self.scalars_path.read_bytes().split(b"\n")[:-1]
        with contextlib.suppress(ValueError):  # a power loss may leave arbitrary bytes
            yield from map(json.loads, lines)

    def has_run(self) -> bool:
        """Returns whether a training process has used this directory."""
        return (self.root / _LOCK_FILE_NAME).exists() or bool(self.list_checkpoints())

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Locks the directory for one training process, and deletes incomplete checkpoints.

        The operating system releases the lock if the process is killed.

        Raises:
            RunError: If it is locked, or training would overwrite files that no run wrote.
        """
        output_paths = [self.config_path, self.scalars_path, self.preview_path]
        has_event_files = any(self.tensorboard_directory.glob("*"))
        if (has_event_files or any(map(Path.exists, output_paths))) and not self.has_run():
            raise RunError(
                f"{self.root} is not a run directory, and training would overwrite "
                "files in it. Choose another `workdir`."
            )
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / _LOCK_FILE_NAME).open("a") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RunError(
                    f"Another training process is running in {self.root}. Stop it, or "
                    "choose another `workdir`."
                ) from None
            for directory in (self, self.best, self.finished):
                for partial_path in directory.root.glob(f"checkpoints/.*{PARTIAL_SUFFIX}"):
                    partial_path.unlink()
            yield
