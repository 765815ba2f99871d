"""Trains an exported run to its last step. Needs JAX, but not TensorFlow.

python -m benchmarks.exported.train DIRECTORY --dataset=train.npz

It writes DIRECTORY/samples-STEP.npz at each checkpoint step, and at the end the sampling
generators and result.json, which holds the mean scalars.
"""

import argparse
import itertools
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.exported.exported_run import (
    GENERATORS_FILE_NAME,
    SNAPSHOT_PREFIX,
    STEPS_PER_CALL,
    ExportedRun,
    ProgramName,
    compute_checksum,
)
from benchmarks.exported.jax_runtime import JaxRuntime


class ExportedTrainer:
    """Trains `run` on `images` with `labels`, which matter only in a conditional run."""

    def __init__(
        self, run: ExportedRun, images: np.ndarray, labels: np.ndarray, device: Any = None
    ) -> None:
        self.run, self.runtime = run, JaxRuntime(run, device)
        self._classes, class_indices = np.unique(labels, return_inverse=True)
        self._data = jax.device_put((images, class_indices.astype(np.int32)), self.runtime.device)
        self._batches = self._iterate_indices(len(images))

    def _iterate_indices(self, image_count: int) -> Iterator[np.ndarray]:
        """Yields the indices for each call, from shuffled epochs."""
        shape = self.run.programs[ProgramName.TRAIN].argument_shapes[-1]
        size, random = math.prod(shape), np.random.default_rng(self.run.settings["seed"])
        pending = np.zeros(0, np.int32)
        while True:
            while len(pending) < size:
                pending = np.append(pending, random.permutation(image_count).astype(np.int32))
            yield pending[:size].reshape(shape)
            pending = pending[size:]

    def run_steps(self, step_count: int) -> dict[str, float]:
        """Takes a multiple of `STEPS_PER_CALL` steps, and returns their mean metrics."""
        metrics = [
            self.runtime.run_program(ProgramName.TRAIN, *self._data, indices)
            for indices in itertools.islice(self._batches, step_count // STEPS_PER_CALL)
        ]
        means = np.mean([np.asarray(values) for values in metrics], axis=0)
        if not np.isfinite(means).all():
            raise SystemExit("The run diverged. Export it with a lower learning_rate.")
        return dict(zip(self.run.metric_names, means.tolist(), strict=True))

    def generate_samples(self, sample_count: int) -> dict[str, np.ndarray]:
        """Returns `images`, round-robin over the generators, and any requested `labels`."""
        self.runtime.run_program(ProgramName.LOAD_WEIGHTS)
        images: list[np.ndarray] = []
        labels: list[np.ndarray] = []
        while sum(map(len, images)) < sample_count:
            class_index = len(images) % len(self._classes)
            arguments = np.array([0, len(images), class_index], np.int32)
            images.append(np.asarray(self.runtime.run_program(ProgramName.SAMPLE, *arguments)))
            labels.append(self._classes[class_index].repeat(len(images[-1])))
        arrays = {"images": images} | (
            {"labels": labels} if self.run.settings["conditional"] else {}
        )
        return {name: np.concatenate(batches)[:sample_count] for name, batches in arrays.items()}

    def train(self, directory: Path, sample_count: int, final_sample_count: int) -> None:
        """Takes all steps, and writes the outputs to `directory`."""
        last_step, interval = self.run.settings["steps"], self.run.settings["checkpoint_every"]
        records = []
        for start in range(0, last_step, interval):
            step, start_time = min(start + interval, last_step), time.perf_counter()
            metrics = self.run_steps(step - start)
            records.append({"step": step, "seconds": time.perf_counter() - start_time, **metrics})
            samples = self.generate_samples(
                sample_count if step < last_step else final_sample_count
            )
            np.savez(directory / f"samples-{step}.npz", allow_pickle=False, **samples)
        generators = {
            name: np.asarray(value, np.float16 if name.endswith("kernel") else None)
            for name, value in self.runtime.variables.items()
            if name.startswith(SNAPSHOT_PREFIX)
        }
        np.savez(directory / GENERATORS_FILE_NAME, allow_pickle=False, **generators)
        result = {"device": self.runtime.device.device_kind, "intervals": records}
        (directory / "result.json").write_text(json.dumps(result))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the output of benchmarks.exported.export")
    parser.add_argument("--dataset", required=True, help="an .npz of uint8 NHWC `images`")
    parser.add_argument("--num", type=int, default=5000, help="samples at each checkpoint step")
    parser.add_argument("--final_num", type=int, default=50_000, help="samples at the last step")
    arguments = parser.parse_args()
    run = ExportedRun.load(arguments.directory)
    with np.load(arguments.dataset) as archive:
        images = archive["images"]
        labels = archive["labels"] if run.settings["conditional"] else np.zeros(len(images))
    if compute_checksum(images) != run.data_checksum:
        parser.error("--dataset does not hold the images that the run was exported for.")
    trainer = ExportedTrainer(run, images, labels)
    trainer.train(arguments.directory, arguments.num, arguments.final_num)


if __name__ == "__main__":
    main()
