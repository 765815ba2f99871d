import numpy as np
import pytest
from helpers import make_images, make_vectors

from probgan_tf.inference import figures


@pytest.fixture
def plotted_points(monkeypatch):
    """Records the points of each scatter plot, and skips the rendering."""
    recorded = []
    monkeypatch.setattr(figures, "plot_points", lambda axes, points, _: recorded.append(points))
    monkeypatch.setattr(figures, "render_figure", lambda figure: None)
    return recorded


def test_image_grid_fills_columns_first():
    images = make_images(5, size=4)
    grid = np.asarray(figures.draw_image_grid(images, row_count=2))
    assert grid.shape == (2 * 6 - 2, 3 * 6 - 2, 3)  # a cell is 4 px, and the spacing 2 px
    for index, image in enumerate(images):
        top, left = 6 * (index % 2), 6 * (index // 2)
        np.testing.assert_array_equal(grid[top : top + 4, left : left + 4], image)
    assert (grid[6:, 12:] == 255).all()


@pytest.mark.slow
def test_scatter_plot_projects_onto_principal_axes_of_standardised_columns(plotted_points):
    vectors = make_vectors(200, 4) @ make_vectors(4, 4, seed=1) * [1, 10, 100, 1000] + 5
    figures.draw_scatter_plot(vectors, np.zeros(200, int))
    (points,) = plotted_points
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(vectors.T))[::-1]
    np.testing.assert_allclose(points.T @ points / 200, np.diag(eigenvalues[:2]), atol=1e-9)
