"""Diagnostic figures: nearest training images, hit sets and the preview during training."""

import dataclasses
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from probgan_tf.data.blocks import iterate_blocks
from probgan_tf.evaluation.metrics.modes import Projection, compute_mode_scores, project_onto_modes
from probgan_tf.evaluation.metrics.neighbours import find_nearest_neighbours
from probgan_tf.evaluation.reference import Reference
from probgan_tf.evaluation.sample_stream import SampleStream
from probgan_tf.inference.figures import (
    MAX_PLOTTED_POINTS,
    create_figure,
    draw_image_groups,
    plot_points,
    render_figure,
)
from probgan_tf.inference.filtered_sampling import SampleRequest
from probgan_tf.inference.previews import draw_samples_figure, get_preview_count, sample_for_figure
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.runtime.linalg import compute_squared_distances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOTTED_SAMPLE_COUNT = 10
_PLOTTED_NEIGHBOUR_COUNT = 4


def find_nearest_by_pixels(samples: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Returns the indices [sample, neighbour] of the `images` nearest to each of `samples`.

    A mirrored copy also matches, because training may flip the images.
    """
    queries = np.stack([_flatten_images(samples), _flatten_images(samples[:, :, ::-1])])
    distances = [
        compute_squared_distances(queries, _flatten_images(block)).min(axis=0)
        for block in iterate_blocks(images)
    ]
    return np.argsort(np.concatenate(distances, axis=1), axis=1)[:, :_PLOTTED_NEIGHBOUR_COUNT]


def _flatten_images(images: np.ndarray) -> np.ndarray:
    """Returns one row of RGB values per image, centred to reduce float32 rounding."""
    rgb_images = np.broadcast_to(images, (*images.shape[:3], 3))
    return rgb_images.reshape(len(images), -1).astype(np.float32) - 128


def draw_nearest_neighbours(
    stream: SampleStream, features: np.ndarray, reference: Reference
) -> Image.Image:
    """Returns a figure of the first samples of `stream` beside their nearest real images.

    `features` are those of `stream`. A memorised image appears as a matching pair.
    """
    samples, images = stream.get_first(_PLOTTED_SAMPLE_COUNT), reference.dataset.examples
    nearest_by_pixels = images[find_nearest_by_pixels(samples, images)]
    subset_indices = find_nearest_neighbours(
        features[: len(samples)], reference.features, _PLOTTED_NEIGHBOUR_COUNT
    )
    nearest_by_features = images[reference.indices[subset_indices]]
    return draw_image_groups(
        {
            "Sample": samples[:, None],
            f"Nearest of {len(images):,} by pixels": nearest_by_pixels,
            f"Nearest of {len(reference.indices):,} by features": nearest_by_features,
        }
    )


def draw_hit_sets(projection: Projection, generator_indices: np.ndarray) -> Image.Image:
    """Returns ProbGAN's Figure 2, with one panel of `plot_hit_set` for each mode."""
    figure = create_figure(10, 4.7)
    panels = figure.subplots(2, math.ceil(projection.num_modes / 2))
    for mode, axes in zip(range(projection.num_modes), panels.flat, strict=False):
        plot_hit_set(axes, projection, generator_indices, mode)
        hit_fraction = np.mean((projection.mode == mode) & projection.is_hit)
        axes.set_title(f"mode {mode}: {hit_fraction:.1%}", fontsize=10)
    figure.suptitle("Projected hit sets, coloured by generator; data fills each red square")
    return render_figure(figure)


def plot_hit_set(
    axes: Axes, projection: Projection, generator_indices: np.ndarray, mode: int
) -> None:
    """Plots the hits on the plane of `mode`, coloured by generator, and its square in red."""
    is_plotted = projection.is_hit & (projection.mode == mode)
    is_plotted[MAX_PLOTTED_POINTS:] = False
    plot_points(axes, projection.position[is_plotted], generator_indices[is_plotted])
    axes.plot([-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1], color="red", linewidth=1)
    axes.set(xlim=(-1.6, 1.6), ylim=(-1.6, 1.6), xticks=[], yticks=[], aspect="equal")


def draw_training_preview(
    sample_generator: SampleGenerator, ground_truth: Mapping[str, np.ndarray]
) -> tuple[Image.Image, dict[str, float]]:
    """Returns a figure of samples from fixed latent vectors, and the scalars to log with it.

    With the `ground_truth` of the synthetic dataset, they are the hit sets and the mode metrics.
    """
    samples = sample_for_figure(
        sample_generator, SampleRequest(get_preview_count(sample_generator), seed=0)
    )
    if not ground_truth:
        return draw_samples_figure(sample_generator, samples), {}
    projection = project_onto_modes(samples.examples, **ground_truth)
    scores = dataclasses.asdict(compute_mode_scores(projection))
    figure = draw_hit_sets(projection, samples.generator)
    return figure, {f"modes/{name}": value for name, value in scores.items()}
