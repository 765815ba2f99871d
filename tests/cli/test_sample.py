from pathlib import Path

import numpy as np
import pytest
from helpers import find_differing_keys, make_images
from PIL import Image

from probgan_tf.cli import sample

pytestmark = pytest.mark.slow


def test_npz_directory_and_grid_hold_identical_samples(runs):
    for out in ("x.npz", "pngs", "grid.png"):
        assert sample.main([f"--ckpt={runs}/images", "--num=23", "--seed=4", f"--out={out}"]) == 0
    arrays = np.load("x.npz")
    assert (arrays["images"].shape, arrays["images"].dtype) == ((23, 8, 8, 1), np.uint8)
    paths, grid = sorted(Path("pngs").iterdir()), np.asarray(Image.open("grid.png"))
    generator_count, gap = 10, 2
    cell_size = 8 + gap
    assert grid.shape == (generator_count * cell_size - gap, 3 * cell_size - gap)
    for index, (path, image, generator) in enumerate(
        zip(paths, arrays["images"][..., 0], arrays["generator"], strict=True)
    ):
        assert path.name.endswith(f"generator{generator}.png")
        np.testing.assert_array_equal(Image.open(path), image)
        top, left = cell_size * generator, cell_size * (index // generator_count)
        np.testing.assert_array_equal(grid[top : top + 8, left : left + 8], image)


def test_run_directory_selects_newest_checkpoint(runs):
    def draw_samples(path):
        assert sample.main([f"--ckpt={runs}/synthetic/{path}", "--num=5"]) == 0
        return dict(np.load("samples.npz"))

    arrays = draw_samples("")
    assert (arrays["vectors"].shape, arrays["vectors"].dtype) == ((5, 100), np.float32)
    assert not find_differing_keys(arrays, draw_samples("checkpoints/step-000000020.npz"))
    older_arrays = draw_samples("checkpoints/step-000000010.npz")
    assert find_differing_keys(arrays, older_arrays) == {"vectors"}


def test_output_directory_replaces_only_earlier_samples(runs, capsys):
    checkpoint_flag = f"--ckpt={runs}/images"
    for num in (5, 2):
        assert sample.main([checkpoint_flag, "--out=pngs", f"--num={num}"]) == 0
    assert len(list(Path("pngs").iterdir())) == 2
    np.savez("pngs/data.npz", images=make_images())
    for out in ("pngs", "pngs/data.npz"):
        assert sample.main([checkpoint_flag, f"--out={out}"]) == 2
        assert "data.npz" in capsys.readouterr().err
    assert len(list(Path("pngs").iterdir())) == 3
    np.testing.assert_array_equal(np.load("pngs/data.npz")["images"], make_images())
