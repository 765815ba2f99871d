from pathlib import Path

from helpers import make_images
from PIL import Image

from probgan_tf.cli import prepare, train
from probgan_tf.data.loading import read_dataset


def test_prepared_file_equals_training_data(capsys):
    for index, image in enumerate(make_images(3, 100)):
        directory = Path("photos", "ab"[index % 2])
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[:, :99]).save(directory / f"{index}.png")
    assert prepare.main(["--dataset=photos", "--image_size=96", "--out=x.npz"]) == 0
    assert "3 images of 96x96x3 in 2 classes" in capsys.readouterr().out
    prepared = read_dataset("x.npz", 0)
    assert (prepared.labels.tolist(), prepared.class_names) == ([0, 0, 1], ("a", "b"))
    assert prepared.fingerprint == read_dataset("photos", 96).fingerprint
    assert train.main(["--dataset=x.npz", "--dry_run"]) == 0

    assert prepare.main(["--dataset=x.npz", "--image_size=8", "--out=x.npz"]) == 2
    assert "--out=x.npz" in capsys.readouterr().err
