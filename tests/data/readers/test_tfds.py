"""Runs the real TFDS builders on tiny files in their native formats, with no network."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tensorflow_datasets as tfds
from helpers import make_images
from tensorflow_datasets.image_classification import mnist

from probgan_tf.cli import train
from probgan_tf.config.presets import resolve_config
from probgan_tf.data.loading import load_training_data
from probgan_tf.errors import DataError

MANUAL_DIRECTORY = Path("tfds/downloads/manual")
LABELS = np.array([3, 0, 9, 1], np.uint8)
TRAIN_IMAGES = make_images(4, 32)
TEST_IMAGES = make_images(4, 32, seed=1)
GREYSCALE_IMAGES = make_images(4, 28, 1)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("offline")]


def write_manual_downloads(monkeypatch, builder_name, files):
    """Writes `files` to the manual download directory, and mocks their checksums as valid."""
    MANUAL_DIRECTORY.mkdir(parents=True)
    for name, content in files.items():
        (MANUAL_DIRECTORY / name).write_bytes(content)
    url_infos = {info.filename: info for info in tfds.builder_cls(builder_name).url_infos.values()}
    target = "tensorflow_datasets.core.download.checksums.compute_url_info"
    monkeypatch.setattr(target, lambda path: url_infos[path.name])


def encode_tar(directory, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{directory}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def encode_zip(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def encode_class_names(count):
    return "".join(f"class{index}\n" for index in range(count)).encode()


def flatten_channels_first(images):
    return images.transpose(0, 3, 1, 2).reshape(len(images), -1)


def encode_cifar_records(images, *labels):
    return np.column_stack([*labels, flatten_channels_first(images)]).tobytes()


def make_cifar10_files():
    files = {
        "data_batch_1.bin": encode_cifar_records(TRAIN_IMAGES, LABELS),
        **{f"data_batch_{number}.bin": b"" for number in range(2, 6)},
        "test_batch.bin": encode_cifar_records(TEST_IMAGES, LABELS),
        "batches.meta.txt": encode_class_names(10),
    }
    return {"cifar-10-binary.tar.gz": encode_tar("cifar-10-batches-bin", files)}


def make_cifar100_files():
    files = {
        "train.bin": encode_cifar_records(TRAIN_IMAGES, LABELS + 5, LABELS),
        "test.bin": encode_cifar_records(TEST_IMAGES, LABELS, LABELS),
        "coarse_label_names.txt": encode_class_names(20),
        "fine_label_names.txt": encode_class_names(100),
    }
    return {"cifar-100-binary.tar.gz": encode_tar("cifar-100-binary", files)}


def make_idx_files():
    files = {}
    for split, images in {"train": GREYSCALE_IMAGES, "t10k": 255 - GREYSCALE_IMAGES}.items():
        files[f"{split}-images-idx3-ubyte.gz"] = gzip.compress(bytes(16) + images.tobytes())
        files[f"{split}-labels-idx1-ubyte.gz"] = gzip.compress(bytes(8) + LABELS.tobytes())
    return files


def make_svhn_files():
    files = {}
    labels = np.where(LABELS, LABELS, 10)[:, None]  # SVHN stores the digit 0 as 10
    for split, images in {"train": TRAIN_IMAGES, "test": TEST_IMAGES, "extra": TEST_IMAGES}.items():
        buffer = io.BytesIO()
        scipy.io.savemat(buffer, {"X": images.transpose(1, 2, 3, 0), "y": labels})
        files[f"{split}_32x32.mat"] = buffer.getvalue()
    return files


def make_imagenet32_files():
    files = {}
    for split, images in {"train": TRAIN_IMAGES, "val": TEST_IMAGES}.items():
        buffer = io.BytesIO()
        np.savez(buffer, data=flatten_channels_first(images), labels=LABELS + 1)
        files[f"Imagenet32_{split}_npz.zip"] = encode_zip("batch.npz", buffer.getvalue())
    return files


def load_dataset(name):
    return load_training_data(resolve_config({"dataset": name, "data_dir": "tfds"}))


@pytest.mark.parametrize(
    ("name", "builder_name", "make_files", "expected"),
    [
        ("cifar10", "cifar10", make_cifar10_files, TRAIN_IMAGES),
        ("cifar100", "cifar100", make_cifar100_files, TRAIN_IMAGES),
        ("mnist", "mnist", make_idx_files, GREYSCALE_IMAGES),
        ("fashion_mnist", "fashion_mnist", make_idx_files, GREYSCALE_IMAGES),
        ("svhn", "svhn_cropped", make_svhn_files, TRAIN_IMAGES),
        ("imagenet32", "imagenet_resized", make_imagenet32_files, TRAIN_IMAGES),
        ("tfds:kmnist", "kmnist", make_idx_files, GREYSCALE_IMAGES),
    ],
)
def test_builtin_dataset_gives_its_training_split_and_labels(
    name, builder_name, make_files, expected, monkeypatch
):
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 4)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 4)
    write_manual_downloads(monkeypatch, builder_name, make_files())
    dataset = load_dataset(name)
    np.testing.assert_array_equal(
        dataset.examples[np.argsort(dataset.labels)], expected[np.argsort(LABELS)]
    )
    assert sorted(dataset.labels) == sorted(LABELS)


def test_stl10_gives_its_unlabelled_split_at_48_px(monkeypatch):
    images = np.zeros((3, 96, 96, 3), np.uint8)
    images[:, :48, :, 0] = 255
    files = {
        "unlabeled_X.bin": images.transpose(0, 3, 2, 1).tobytes(),
        "class_names.txt": encode_class_names(10),
    }
    for split in ("train", "test"):
        files |= {f"{split}_X.bin": bytes(96 * 96 * 3), f"{split}_y.bin": b"\1"}
    archive = encode_tar("stl10_binary", files)
    write_manual_downloads(monkeypatch, "stl10", {"stl10_binary.tar.gz": archive})
    dataset = load_dataset("stl10")
    assert (dataset.examples.shape, dataset.labels) == ((3, 48, 48, 3), None)
    assert (dataset.examples[:, :20] == (255, 0, 0)).all()
    assert not dataset.examples[:, 28:].any()


def test_tensor_feature_gives_vectors(monkeypatch):
    rows = "5.1,3.5,1.4,0.2,Iris-setosa\n7,3,4,1,Iris-virginica\n"
    write_manual_downloads(monkeypatch, "iris", {"iris.zip": encode_zip("iris.data", rows)})
    dataset = load_dataset("tfds:iris")
    np.testing.assert_allclose(
        dataset.examples[np.argsort(dataset.labels)], [[5.1, 3.5, 1.4, 0.2], [7, 3, 4, 1]]
    )


def test_train_command_on_imagenet32_writes_to_the_default_workdir(monkeypatch):
    write_manual_downloads(monkeypatch, "imagenet_resized", make_imagenet32_files())
    command = ["--dataset=imagenet32", "--method=probgan_psa", "--data_dir=tfds", "--steps=1"]
    assert train.main([*command, "--width=2", "--depth=1", "--precision=float32"]) == 0
    assert Path("runs/imagenet32-probgan_psa-ns-0/checkpoints/step-000000001.npz").exists()


def test_offline_error_lists_the_manual_directory_and_the_required_files():
    pattern = r"(?s)tfds/downloads/manual.*Imagenet32_train_npz.zip"
    with pytest.raises(DataError, match=pattern) as error_info:
        load_dataset("imagenet32")
    assert "Imagenet64" not in str(error_info.value)


def test_manual_download_with_a_wrong_checksum_is_rejected():
    MANUAL_DIRECTORY.mkdir(parents=True)
    (MANUAL_DIRECTORY / "cifar-10-binary.tar.gz").write_bytes(b"truncated")
    with pytest.raises(DataError, match=r"(?s)wrong checksum.*tfds/downloads/manual"):
        load_dataset("cifar10")


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("tfds:kmnits", "'kmnits'.* kmnist"), ("tfds:imdb_reviews", "no image or vector feature")],
)
def test_unusable_name_is_rejected_before_any_download(name, pattern):
    with pytest.raises(DataError, match=pattern):
        load_dataset(name)
