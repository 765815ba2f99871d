"""Writes samples as an .npz file, a table, one figure, or a directory of PNG files."""

import dataclasses
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from probgan_tf.config.choices import DataKind
from probgan_tf.data.images import to_pil_image
from probgan_tf.data.readers.table_files import is_table_path
from probgan_tf.errors import ConfigError, LimitError
from probgan_tf.inference.filtered_sampling import SampleRequest, draw_samples
from probgan_tf.inference.previews import draw_samples_figure, get_preview_count, sample_for_figure
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.inference.table_files import write_table
from probgan_tf.storage import outputs
from probgan_tf.storage.files import hash_value
from probgan_tf.storage.outputs import OutputKind

MAX_FIGURE_SAMPLES = 10_000
MAX_PNG_FILES = 1_000_000
_DEFAULT_SAMPLE_COUNT = 1000
_FILE_EXTENSION = re.compile(r"\.[a-z]{2,4}")  # matches x.jpg, but not a directory such as v0.3
# A leading dot would hide a directory or name its parent, and % is the escape character.
_UNSAFE_CHARACTERS = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|%]')
_MAX_NAME_BYTES = 255
_TRUNCATED_NAME_LENGTH = 50  # characters of up to 4 bytes, which leaves room for a hash


def write_samples(
    sample_generator: SampleGenerator, output_path: Path, request: SampleRequest
) -> int:
    """Draws samples, and writes them in the format that `output_path` implies.

    Args:
        sample_generator: The source of the samples.
        output_path: An .npz file, a table, a .png figure, or for images a directory of PNG files.
        request: The samples to draw. A `num` of 0 selects the format's default.

    Returns:
        The number of samples written.

    Raises:
        ConfigError: If the format is unsupported, or a figure cannot hold that many samples.
        LimitError: If the samples exceed the available memory, or MAX_PNG_FILES.
        OverwriteError: If `output_path` holds anything but an earlier output of the same kind.
    """
    transform = sample_generator.transform
    suffix = "" if output_path.is_dir() else output_path.suffix.lower()
    has_images, default_count = transform.kind is DataKind.IMAGES, _DEFAULT_SAMPLE_COUNT
    has_names = bool(transform.column_names)
    if suffix == ".png":
        write_output, default_count = _write_figure, get_preview_count(sample_generator)
    elif suffix == ".npz" and not has_names:
        write_output = _write_npz
    elif suffix and is_table_path(output_path) and not has_images:
        write_output = _write_rows
    elif has_images and not (output_path.is_file() or _FILE_EXTENSION.fullmatch(suffix)):
        write_output = _write_png_directory
    else:
        valid_outputs = f"{'a' if has_names else 'an .npz,'} .csv, .tsv, .parquet or .png file"
        if has_images:
            valid_outputs = "an .npz or a .png file, or a directory for PNG files"
        raise ConfigError(
            f"Cannot write {transform.kind} to {output_path}. Set `out` to {valid_outputs}."
        )
    if request.where and has_images:
        raise ConfigError(
            "`where` selects rows of a table, but this run generates images. Omit it."
        )
    request = dataclasses.replace(request, num=request.num or default_count)
    write_output(sample_generator, output_path, request)
    return request.num


def _write_figure(
    sample_generator: SampleGenerator, output_path: Path, request: SampleRequest
) -> None:
    if request.num > MAX_FIGURE_SAMPLES:
        raise ConfigError(
            f"One figure holds at most {MAX_FIGURE_SAMPLES:,} samples, but `num` is "
            f"{request.num:,}. Lower it, or write an .npz file."
        )
    outputs.check_replaceable(output_path, OutputKind.FIGURE)
    samples = sample_for_figure(sample_generator, request)
    outputs.write_png(draw_samples_figure(sample_generator, samples), output_path)


def _write_rows(
    sample_generator: SampleGenerator, output_path: Path, request: SampleRequest
) -> None:
    outputs.check_replaceable(output_path, OutputKind.SAMPLES)
    samples = draw_samples(sample_generator, request, show_progress=True)
    frame = pd.DataFrame(samples.examples)
    if samples.classes is not None:
        frame.insert(frame.shape[1], "class_name", samples.classes, allow_duplicates=True)
    write_table(frame, output_path)


def _write_npz(
    sample_generator: SampleGenerator, output_path: Path, request: SampleRequest
) -> None:
    outputs.check_replaceable(output_path, OutputKind.SAMPLES)
    samples = draw_samples(sample_generator, request, show_progress=True)
    has_images = sample_generator.transform.kind is DataKind.IMAGES
    examples_key = DataKind.IMAGES.value if has_images else DataKind.VECTORS.value
    arrays = {examples_key: samples.examples, "generator": samples.generator}
    if sample_generator.classes and samples.labels is not None:
        arrays["labels"] = samples.labels
        arrays["class_names"] = np.array(sample_generator.classes.list_names_by_label(), str)
    with outputs.write_file(output_path, OutputKind.SAMPLES) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _write_png_directory(
    sample_generator: SampleGenerator, output_path: Path, request: SampleRequest
) -> None:
    if request.num > MAX_PNG_FILES:
        raise LimitError(
            f"`num` is {request.num:,}, which exceeds the limit of {MAX_PNG_FILES:,} PNG files in "
            "one directory. Lower it, or write an .npz file."
        )

    def save_image(index: int, pixels: np.ndarray, generator_index: int, name: str | None) -> None:
        parent = directory if name is None else directory / format_directory_name(name)
        parent.mkdir(exist_ok=True)
        to_pil_image(pixels).save(parent / f"{index:06d}_generator{generator_index}.png")

    written_count = 0
    with (
        outputs.write_directory(output_path, OutputKind.SAMPLES) as directory,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        for batch in sample_generator.iterate_batches(
            request.num, request.seed, show_progress=True, class_cycle=request.class_cycle
        ):
            indices = range(written_count, written_count + len(batch.examples))
            names = [None] * len(indices) if batch.classes is None else batch.classes.tolist()
            # Consuming the results re-raises a worker's exception.
            list(pool.map(save_image, indices, batch.examples, batch.generator, names))
            written_count = indices.stop


def format_directory_name(class_name: str) -> str:
    """Returns `class_name` as one visible path component, with unsafe characters as %XX."""
    name = _UNSAFE_CHARACTERS.sub(lambda match: f"%{ord(match[0]):02X}", class_name)
    if 0 < len(os.fsencode(name)) <= _MAX_NAME_BYTES:
        return name
    return f"{name[:_TRUNCATED_NAME_LENGTH]}%-{hash_value(class_name)}"
