"""Draws the distribution of each column of a table."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from probgan_tf.data.tables.detection import Column
from probgan_tf.data.tables.formats import ValueKind, format_label
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.inference.figures import create_figure, render_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANEL_COUNT = 24
_PANELS_PER_ROW = 4
_MAX_BAR_COUNT = 12
_BIN_COUNT = 30
_PLOTTED_QUANTILES = (0.005, 0.995)  # the outer bins hold the values beyond them
_MAX_LABEL_LENGTH = 14


def draw_column_histograms(
    table: TableTransform, rows_by_name: Mapping[str, np.ndarray]
) -> Image.Image:
    """Returns a panel for each of the first columns, with a series for each set of rows.

    The first set determines the bins.
    """
    modelled = [(i, column) for i, column in enumerate(table.columns) if not column.is_omitted]
    shown = modelled[:_MAX_PANEL_COUNT]
    row_count = math.ceil(len(shown) / _PANELS_PER_ROW)
    column_count = min(len(shown), _PANELS_PER_ROW)
    figure = create_figure(max(5, 2.9 * column_count), 2.3 * row_count + 0.4)
    for position, (index, column) in enumerate(shown, 1):
        axes = figure.add_subplot(row_count, column_count, position)
        values_by_name = {name: rows[:, index] for name, rows in rows_by_name.items()}
        distinct_count = len(np.unique(next(iter(values_by_name.values()))))
        if column.format.kind is ValueKind.LABEL or distinct_count <= _MAX_BAR_COUNT:
            _plot_bars(axes, column, values_by_name)
        else:
            _plot_histograms(axes, column, values_by_name)
        axes.set_title(column.name[: 2 * _MAX_LABEL_LENGTH], fontsize=9, parse_math=False)
        axes.tick_params(labelsize=7)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=2, frameon=False)
    figure.suptitle(f"Fraction of rows in {len(shown)} columns", x=0.01, ha="left", fontsize=10)
    return render_figure(figure)


def _plot_bars(axes: Axes, column: Column, values_by_name: Mapping[str, np.ndarray]) -> None:
    distinct, counts = np.unique(next(iter(values_by_name.values())), return_counts=True)
    levels = np.sort(distinct[np.argsort(-counts, kind="stable")[:_MAX_BAR_COUNT]])
    positions, width = np.arange(len(levels)), 0.8 / len(values_by_name)
    for index, (name, values) in enumerate(values_by_name.items()):
        fractions = [np.mean(np.isnan(values) if np.isnan(x) else values == x) for x in levels]
        axes.bar(positions - 0.4 + index * width, fractions, width, align="edge", label=name)
    cells = column.format.convert_to_series(levels)
    labels = [
        "(missing)" if is_missing else format_label(cell)[:_MAX_LABEL_LENGTH]
        for cell, is_missing in zip(cells.tolist(), cells.isna(), strict=True)
    ]
    axes.set_xticks(positions, labels, rotation=50, ha="right", parse_math=False)


def _plot_histograms(axes: Axes, column: Column, values_by_name: Mapping[str, np.ndarray]) -> None:
    first_values = next(iter(values_by_name.values()))
    low, high = np.nanquantile(first_values, _PLOTTED_QUANTILES)
    edges = np.histogram_bin_edges([], _BIN_COUNT, (low, high))
    is_date = column.format.kind in (ValueKind.DATE, ValueKind.TIMESTAMP)
    for name, values in values_by_name.items():
        fractions = np.histogram(values.clip(low, high), edges)[0] / len(values)
        positions = (edges * 1e3).astype("M8[ms]") if is_date else edges
        axes.plot(positions, np.append(fractions[0], fractions), drawstyle="steps-pre", label=name)
    axes.set_ylim(bottom=0)
    axes.tick_params("x", labelrotation=30 * is_date)
