"""Figures of a `SampleGenerator`'s samples."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from PIL import Image

from probgan_tf.config.choices import DataKind, DistributionName
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.inference.figures import MAX_PLOTTED_POINTS, draw_image_grid, draw_scatter_plot
from probgan_tf.inference.filtered_sampling import SampleRequest, draw_values
from probgan_tf.inference.sampling import SampleGenerator, Samples
from probgan_tf.inference.table_figures import draw_column_histograms
from probgan_tf.runtime import rng
from probgan_tf.runtime.rng_streams import RngStream

_GRID_COLUMN_COUNT = 16
_MAX_CLASS_COLUMN_COUNT = 32
_MAX_SCATTER_VALUES = 10**7  # bounds the memory of a preview of wide vectors
_KEYFRAME_COUNT = 4


@dataclasses.dataclass(frozen=True)
class PreviewStyle:
    """How to show one kind of data."""

    draw_figure: Callable[[SampleGenerator, Samples], Image.Image]
    get_sample_count: Callable[[SampleGenerator], int]
    frames_per_segment: int  # of an interpolation
    has_class_columns: bool  # otherwise a conditional run's classes are random


def _count_grid_columns(sample_generator: SampleGenerator) -> int:
    """Returns a width at which every class has equally many columns, unless there are too many."""
    class_count = sample_generator.latest.latents.class_count or 1
    return min(max(1, _GRID_COLUMN_COUNT // class_count) * class_count, _MAX_CLASS_COLUMN_COUNT)


PREVIEW_STYLES = {
    DataKind.IMAGES: PreviewStyle(
        lambda sample_generator, samples: draw_image_grid(
            samples.examples, sample_generator.generator_count
        ),
        lambda sample_generator: (
            _count_grid_columns(sample_generator) * sample_generator.generator_count
        ),
        frames_per_segment=6,
        has_class_columns=True,
    ),
    DataKind.VECTORS: PreviewStyle(
        lambda _, samples: draw_scatter_plot(samples.examples, samples.generator, samples.classes),
        lambda sample_generator: max(
            2, min(MAX_PLOTTED_POINTS, _MAX_SCATTER_VALUES // sample_generator.transform.shape[0])
        ),
        frames_per_segment=100,
        has_class_columns=False,
    ),
    DataKind.TABLE: PreviewStyle(
        lambda sample_generator, samples: draw_column_histograms(
            cast(TableTransform, sample_generator.transform), {"synthetic": samples.examples}
        ),
        lambda sample_generator: sample_generator.batch_size,
        frames_per_segment=100,
        has_class_columns=False,
    ),
}


def draw_samples_figure(sample_generator: SampleGenerator, samples: Samples) -> Image.Image:
    """Returns a grid of `samples` with a row per generator, a scatter plot, or histograms."""
    return PREVIEW_STYLES[sample_generator.transform.kind].draw_figure(sample_generator, samples)


def get_preview_count(sample_generator: SampleGenerator) -> int:
    """Returns the default number of samples in a figure."""
    return PREVIEW_STYLES[sample_generator.transform.kind].get_sample_count(sample_generator)


def sample_for_figure(sample_generator: SampleGenerator, request: SampleRequest) -> Samples:
    """Like `draw_values`, but by default each column of a grid has one class."""
    style = PREVIEW_STYLES[sample_generator.transform.kind]
    if style.has_class_columns and not request.class_cycle:
        class_cycle = range(sample_generator.latest.latents.class_count)
        request = dataclasses.replace(request, class_cycle=class_cycle)
    return draw_values(sample_generator, request)


def draw_interpolation(
    sample_generator: SampleGenerator, seed: int, class_cycle: Sequence[int] = ()
) -> Image.Image:
    """Returns a figure of every generator along one path through four latents drawn by `seed`.

    The latents cycle through the class indices of `class_cycle`, or else have random classes.
    """
    latents = sample_generator.latest.latents
    latent_config = sample_generator.generator_config.latent
    keyframe_seed = rng.derive_step_seed(seed, 0, RngStream.INTERPOLATION)
    labels = None
    if class_cycle:
        labels = np.tile(np.resize(class_cycle, _KEYFRAME_COUNT), (latent_config.member_count, 1))
    keyframes = latents.sample(_KEYFRAME_COUNT, keyframe_seed, labels).numpy()
    if not latents.uses_kernel_density:  # a fitted distribution differs between the generators
        keyframes[:] = keyframes[0]
    frames_per_segment = PREVIEW_STYLES[sample_generator.transform.kind].frames_per_segment
    positions = np.linspace(0, _KEYFRAME_COUNT - 1, (_KEYFRAME_COUNT - 1) * frames_per_segment + 1)
    weights = np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(_KEYFRAME_COUNT)))
    path = weights @ keyframes
    if latent_config.distribution == DistributionName.NORMAL and not latents.uses_kernel_density:
        # A linear midpoint has an atypically small norm.
        continuous = slice(latents.binary_size, latents.noise_size)
        path[..., continuous] /= np.linalg.norm(weights, axis=1, keepdims=True)
    outputs = sample_generator.latest(path.astype(np.float32), training=False).numpy()
    outputs = np.concatenate(outputs.swapaxes(0, 1))
    generator_indices = sample_generator.get_generator_indices(len(outputs))
    if sample_generator.transform.kind is DataKind.TABLE:  # histograms would hide the path
        return draw_scatter_plot(outputs, generator_indices)
    samples = Samples(sample_generator.transform.inverse_transform(outputs), generator_indices)
    return draw_samples_figure(sample_generator, samples)
