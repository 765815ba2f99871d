"""Turns the result of `train` into a generators file for bin/sample. Needs TensorFlow.

python -m benchmarks.exported.restore DIRECTORY OUTPUT.npz
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.exported.exported_run import GENERATORS_FILE_NAME, SNAPSHOT_PREFIX, ExportedRun
from probgan_tf.config.choices import PosteriorSelection
from probgan_tf.data.conditioning import build_conditioning
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix, select_group
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.generators_file import write_generators_file
from probgan_tf.training.setup import resolve_config_and_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="an export that has been trained")
    parser.add_argument("output_path", type=Path)
    arguments = parser.parse_args()
    config, dataset = resolve_config_and_dataset([ExportedRun.load(arguments.directory).settings])
    with np.load(arguments.directory / GENERATORS_FILE_NAME) as archive:
        weights = select_group(archive, SNAPSHOT_PREFIX)
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    arrays = add_prefix(ArrayGroup.SAMPLING_GENERATORS, weights) | dataset.transform.get_arrays()
    if conditioning := build_conditioning(config, dataset):
        arrays |= conditioning.get_arrays()
    checkpoint = Checkpoint(
        config=config,
        step=config.steps,
        data_kind=dataset.kind,
        example_shape=dataset.example_shape,
        data_fingerprint=dataset.fingerprint,
        arrays=arrays,
    )
    write_generators_file(checkpoint, arguments.output_path, PosteriorSelection.LATEST)


if __name__ == "__main__":
    main()
