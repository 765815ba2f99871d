"""The file format of an exported run: StableHLO programs, and their variables' initial values."""

import dataclasses
import enum
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

STEPS_PER_CALL = 50  # with one, dispatching from Python would take longer than a small step
SNAPSHOT_PREFIX = "snapshot"  # of the variables that sampling uses
GENERATORS_FILE_NAME = "generators.npz"
_FILE_NAME = "export.npz"


class ProgramName(enum.StrEnum):
    TRAIN = "train"  # takes all images, their class indices, and indices [step, inner step, batch]
    LOAD_WEIGHTS = "load_weights"  # into the sampling network, and estimates its batch norm
    SAMPLE = "sample"  # takes a seed, a batch index and, in a conditional run, a class index


@dataclasses.dataclass(frozen=True)
class Program:
    """One compiled function.

    Attributes:
        stablehlo: Its source text.
        argument_shapes: The fixed shapes of its arguments.
        input_variables: The names of the variables that it takes after its arguments.
        output_variables: The names of the variables that it returns after its one result.
    """

    stablehlo: str
    argument_shapes: list[list[int]]
    input_variables: list[str]
    output_variables: list[str]


@dataclasses.dataclass(frozen=True)
class ExportedRun:
    """Everything that is needed to train a run, except for its images."""

    settings: dict[str, Any]
    data_checksum: int
    metric_names: list[str]
    flops_per_step: int
    programs: Mapping[str, Program]
    initial_values: Mapping[str, np.ndarray]

    def write_archive(self, directory: Path) -> None:
        """Writes the run to `directory`.

        To keep the file small, a kernel is stored as a seed, a standard deviation and a shape.
        The seed is a checksum, so kernels that are equal are also equal after `load`.
        """
        header = dataclasses.asdict(dataclasses.replace(self, initial_values={}))
        header["initial_values"] = kernel_initializers = {
            name: (compute_checksum(array), float(array.std()), array.shape)
            for name, array in self.initial_values.items()
            if name.endswith("kernel")
        }
        arrays = {
            name: array
            for name, array in self.initial_values.items()
            if name not in kernel_initializers
        }
        arrays["header"] = np.array(json.dumps(header).encode())
        directory.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(directory / _FILE_NAME, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Reads the run in `directory`, and re-initialises its kernels."""
        with np.load(directory / _FILE_NAME) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").item())
        for name, (seed, stddev, shape) in header["initial_values"].items():
            arrays[name] = stddev * np.random.default_rng(seed).standard_normal(shape, np.float32)
        programs = {name: Program(**fields) for name, fields in header["programs"].items()}
        return cls(**header | {"programs": programs, "initial_values": arrays})


def compute_checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.tobytes())
