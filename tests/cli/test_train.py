import re
from pathlib import Path

import numpy as np
import pytest
from helpers import make_images
from PIL import Image

from probgan_tf.cli import train
from probgan_tf.config.schema import SETTINGS


def test_help_lists_common_flags_first_under_own_heading(capsys):
    assert train.main(["--help"]) == 0
    usage, *sections = re.split(r"(?m)^(?:Common|Other) flags:$", capsys.readouterr().out)
    common_flags, other_flags = (re.findall(r"(?m)^  --(\w+)$", section) for section in sections)
    common_settings = [name for name, spec in SETTINGS.items() if spec.is_common]
    assert usage.strip() == train.__doc__.strip()
    assert common_flags == ["config", "dry_run", *common_settings]
    assert other_flags == [name for name in SETTINGS if name not in common_settings]


def test_dry_run_prints_resolved_settings_and_writes_nothing(capsys):
    assert train.main(["--config=paper", "--dry_run", "--share_generators"]) == 0
    assert {"width: 1000", "share_generators: true"} <= set(capsys.readouterr().out.splitlines())
    assert not list(Path().iterdir())


def test_image_size_in_images_section_decodes_once():
    Path("photos").mkdir()
    Image.fromarray(make_images(1, 16)[0]).save("photos/a.png")
    Path("small.yaml").write_text("images: {image_size: 8}")
    assert train.main(["--config=small.yaml", "--dataset=photos", "--dry_run"]) == 0
    assert [np.load(path).shape for path in Path(".cache").rglob("images.npy")] == [(1, 8, 8, 3)]


@pytest.mark.slow
def test_run_inside_its_dataset_resumes_after_edits_and_move(
    eager_training,
):
    for index, image in enumerate(make_images(3)):
        Image.fromarray(image).save(f"{index}.png")
    arguments = ["--config=smoke", "--dataset=.", "--workdir=run", "--method=gan", "--depth=1"]
    assert train.main([*arguments, "--steps=1"]) == 0
    for name in ("config.yaml", "samples.png"):
        Path("run", name).write_text("edited")
    assert train.main([*arguments, "--steps=2"]) == 0

    Path("run").rename("moved")
    assert train.main(["--config=moved/config.yaml", "--steps=3"]) == 0
    assert Path("moved/checkpoints/step-000000003.npz").exists()
    assert not Path("run").exists()
    # Only the first resume found edited files.
    backups = {path.name: path.read_bytes() for path in Path("moved").glob("*backup*")}
    assert backups == {"config.backup-1.yaml": b"edited", "samples.backup-1.png": b"edited"}
