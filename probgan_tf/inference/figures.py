"""Renders arrays of samples as image grids and scatter plots."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from probgan_tf.data.images import to_pil_image
from probgan_tf.runtime.linalg import compute_principal_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTTED_POINTS = 10_000
_MAX_PCA_POINTS = 500
_GRID_SPACING = 2  # pixels
_COLOUR_COUNT = 10  # of the tab10 colour map
_MAX_LEGEND_LENGTH = 24  # characters of a class name


def draw_image_grid(images: np.ndarray, row_count: int) -> Image.Image:
    """Returns a grid of uint8 `images`, with image i in row i mod `row_count`."""
    image_count, height, width, channel_count = images.shape
    row_count = min(row_count, image_count)
    column_count = math.ceil(image_count / row_count)
    cell_shape = (height + _GRID_SPACING, width + _GRID_SPACING, channel_count)
    cells = np.full((column_count * row_count, *cell_shape), 255, np.uint8)
    cells[:image_count, :height, :width] = images
    grid = cells.reshape(column_count, row_count, *cell_shape).transpose(1, 2, 0, 3, 4)
    pixels = grid.reshape(row_count * cell_shape[0], -1, channel_count)
    return to_pil_image(pixels[:-_GRID_SPACING, :-_GRID_SPACING])


def draw_scatter_plot(
    vectors: np.ndarray, generator_indices: np.ndarray, classes: np.ndarray | None = None
) -> Image.Image:
    """Returns a scatter plot of `vectors`, coloured by `classes` if they differ, or by generator.

    Vectors with more than two columns are projected onto two principal components.
    """
    points = vectors[:MAX_PLOTTED_POINTS].astype(np.float64)
    generator_indices = generator_indices[:MAX_PLOTTED_POINTS]
    if points.shape[1] == 1:
        points = np.column_stack([points, generator_indices])
        x_label, y_label = "column 0", "generator"
    elif points.shape[1] == 2:
        x_label, y_label = "column 0", "column 1"
    else:
        points = _project_onto_principal_axes(points)
        x_label, y_label = "first principal component", "second principal component"
    figure = create_figure(5, 5)
    axes = figure.subplots()
    if classes is not None and (classes != classes[0]).any():
        _plot_classes(axes, points, classes[:MAX_PLOTTED_POINTS])
        title = "Samples, coloured by class"
    else:
        plot_points(axes, points, generator_indices)
        title = "Samples, coloured by generator"
    axes.set(xlabel=x_label, ylabel=y_label, title=title)
    return render_figure(figure)


def _plot_classes(axes: Axes, points: np.ndarray, classes: np.ndarray) -> None:
    """Plots `points` coloured by the names in `classes`, with a legend for few classes."""
    names, class_indices = np.unique(classes, return_inverse=True)
    plot_points(axes, points, class_indices)
    if len(names) <= _COLOUR_COUNT:
        handles, _ = axes.collections[-1].legend_elements(num=None)  # type: ignore[attr-defined]
        labels = [name[:_MAX_LEGEND_LENGTH] for name in names.tolist()]
        for text in axes.legend(handles, labels, loc="upper right").get_texts():
            text.set_parse_math(False)  # a class name may contain dollar signs


def _project_onto_principal_axes(points: np.ndarray) -> np.ndarray:
    stddev = points.std(0)
    standardized = (points - points.mean(0)) / np.where(stddev, stddev, 1)
    principal_axes, _ = compute_principal_axes(standardized[:_MAX_PCA_POINTS])
    second_index = min(1, len(principal_axes) - 1)  # a single point has only one axis
    return np.asarray(standardized @ principal_axes[[0, second_index]].T)


def draw_image_groups(groups: Mapping[str, np.ndarray], cell_inches: float = 0.62) -> Image.Image:
    """Returns a figure with one titled grid for each of `groups`, from left to right.

    A group is [row, column, height, width, channel], and each image is `cell_inches` high.
    """
    column_counts = [group.shape[1] for group in groups.values()]
    row_count = len(next(iter(groups.values())))
    # The constants leave room for the spacing and the titles.
    figure = create_figure(
        1.06 * cell_inches * sum(column_counts) + 0.3, cell_inches * row_count + 0.6
    )
    panels = figure.subplots(1, len(groups), width_ratios=column_counts)
    for axes, (title, group) in zip(panels, groups.items(), strict=True):
        grid = draw_image_grid(np.concatenate(list(group.swapaxes(0, 1))), row_count)
        axes.imshow(grid.convert("RGB"), interpolation="nearest")
        axes.set_title(title, fontsize=9)
        axes.set_axis_off()
    return render_figure(figure)


def create_figure(width: float, height: float) -> Figure:
    """Returns an empty figure of `width` by `height` inches, without pyplot's global state."""
    from matplotlib.figure import Figure  # slow to import

    return Figure((width, height), dpi=100, layout="constrained")


def plot_points(axes: Axes, points: np.ndarray, colour_indices: np.ndarray) -> None:
    """Plots `points` [point, 2] on `axes`, coloured by `colour_indices`."""
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=3,
        c=colour_indices % _COLOUR_COUNT,
        cmap="tab10",
        vmin=-0.5,
        vmax=_COLOUR_COUNT - 0.5,
        linewidths=0,
    )


def render_figure(figure: Figure) -> Image.Image:
    """Returns `figure` as an RGB image."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", size, pixels).convert("RGB")
