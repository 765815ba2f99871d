"""Plotting that several experiments share."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_mean_and_range(
    axes: Axes, x_values: ArrayLike, curves: np.ndarray, label: str, line_format: str = "-"
) -> None:
    """Plots the mean of `curves` [seed, point] against `x_values`, and shades their range.

    The NaN values of diverged trials are omitted.
    """
    curves = np.ma.masked_invalid(curves)
    (line,) = axes.plot(x_values, curves.mean(axis=0), line_format, label=label)
    minimum, maximum = curves.min(axis=0), curves.max(axis=0)
    axes.fill_between(x_values, minimum, maximum, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.grid(True, alpha=0.3)
