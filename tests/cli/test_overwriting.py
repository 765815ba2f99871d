"""Every command's outputs follow the same overwrite rule."""

from pathlib import Path

import numpy as np
import pytest
from helpers import make_blobs, train_tiny_run

from probgan_tf.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Holds data.npz, and a run with labels that was trained on a prepared copy of it."""
    root = tmp_path_factory.mktemp("overwriting")
    examples, labels = make_blobs(30)
    np.savez(root / "data.npz", vectors=examples, labels=labels)
    assert main.main(["prepare", f"--dataset={root}/data.npz", f"--out={root}/prepared.npz"]) == 0
    train_tiny_run(root / "prepared.npz", method="gan", num_labels=6, steps=1, workdir=root / "run")
    return root


@pytest.mark.parametrize(
    ("command_line", "output_name"),
    [
        ("sample --ckpt={root}/run --num=4 --out=x.npz", "x.npz"),
        ("sample --ckpt={root}/run --num=4 --out=x.png", "x.png"),
        ("sample --ckpt={root}/run --interpolate --out=x.png", "x.png"),
        ("evaluate --ckpt={root}/run --num=20 --figure=x.png", "x.png"),
        ("predict --ckpt={root}/run --inputs={root}/data.npz", "predictions.csv"),
        ("predict --ckpt={root}/run --inputs={root}/data.npz --out=x.npz", "x.npz"),
        ("prepare --dataset={root}/data.npz --out=x.npz", "x.npz"),
        ("export --ckpt={root}/run --out=model", "model/assets.extra/probgan_tf.json"),
        ("reproduce --experiment=categorical --scale=smoke --workdir=.", "categorical.md"),
    ],
)
def test_command_replaces_output_until_edited(command_line, output_name, input_directory, capsys):
    arguments, path = command_line.format(root=input_directory).split(), Path(output_name)
    for _ in range(2):
        assert main.main(arguments) == 0
    edited_content = path.read_bytes() + b" "
    path.write_bytes(edited_content)
    capsys.readouterr()
    assert main.main(arguments) == 2
    assert path.name in capsys.readouterr().err
    assert path.read_bytes() == edited_content
