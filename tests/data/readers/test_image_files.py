import shutil
import struct
import threading
import warnings
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import make_images
from PIL import ExifTags, Image

from probgan_tf.data.images import NATIVE_SIZE, convert_image
from probgan_tf.data.loading import read_dataset
from probgan_tf.data.readers import file_index, image_files
from probgan_tf.data.readers.image_files import read_image_files
from probgan_tf.data.splits import DataUse
from probgan_tf.errors import DataError

IMAGE_DIRECTORY = Path("my photos [é]")
PIXELS = make_images(4, size=32)


def save_image(name, image, **options):
    path = IMAGE_DIRECTORY / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    image.save(path, **options)
    return path


def test_subdirectories_are_classes_and_other_files_are_ignored():
    save_image("dog/b.PNG", PIXELS[2])
    save_image("cat/deep/er/a.bmp", PIXELS[0])
    save_image("cat/misnamed.jpg", PIXELS[1], format="PNG")
    save_image("loose", PIXELS[3], format="WEBP", lossless=True)
    save_image(".thumbnails/a.png", PIXELS[0])
    for name in ("cat/._a.png", "Thumbs.db", "notes.txt"):
        (IMAGE_DIRECTORY / name).write_text("x")
    (IMAGE_DIRECTORY / "dog" / "loop").symlink_to("..")
    directory_dataset = read_image_files(IMAGE_DIRECTORY)
    (IMAGE_DIRECTORY / "dog" / "loop").unlink()
    save_image("__MACOSX/cat/a.png", PIXELS[0])
    archive = shutil.make_archive("a", "zip", IMAGE_DIRECTORY)
    nested_archive = shutil.make_archive("b", "zip", ".", IMAGE_DIRECTORY)
    for dataset in (directory_dataset, read_dataset(archive), read_dataset(nested_archive)):
        np.testing.assert_array_equal(dataset.examples, PIXELS)
        assert (dataset.labels.tolist(), dataset.class_names) == ([0, 0, 1, -1], ("cat", "dog"))


def test_greyscale_files_of_any_bit_depth_give_one_channel():
    grey = PIXELS[0, ..., 0]
    save_image("a.png", grey)
    save_image("b.png", grey.astype(np.uint16) * 257)
    save_image("c.tiff", (grey.astype(np.uint16) * 257).astype(">u2"))
    dataset = read_image_files(IMAGE_DIRECTORY)
    np.testing.assert_array_equal(dataset.examples, [grey[..., None]] * 3)
    assert dataset.labels is None


def test_colour_modes_exif_orientation_and_alpha_are_applied():
    image = Image.fromarray(PIXELS[0] // 128 * 255)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotate 90 degrees clockwise
    save_image("a.png", image.convert("P", dither=Image.Dither.NONE))
    save_image("b.tif", image.convert("CMYK"))
    save_image("c.png", image.transpose(Image.Transpose.ROTATE_90), exif=exif)
    opacity = (np.asarray(image) < 255).any(-1, keepdims=True)
    save_image("d.png", np.dstack([image * opacity, 255 * opacity]).astype(np.uint8))
    np.testing.assert_array_equal(read_image_files(IMAGE_DIRECTORY).examples, [image] * 4)


def test_mixed_sizes_are_cropped_and_downsampled_without_aliasing():
    save_image("a.png", np.tile(np.array([0, 255], np.uint8), (96, 100)))
    save_image("b.jpg", np.full((500, 70, 3), 128, np.uint8))
    assert read_image_files(IMAGE_DIRECTORY).examples.shape == (2, 64, 64, 3)
    np.testing.assert_allclose(read_image_files(IMAGE_DIRECTORY, 32).examples, 128, atol=2)


def test_error_names_every_unreadable_file():
    save_image("good.png", PIXELS[0])
    truncated_path = save_image("cut.png", PIXELS[1])
    truncated_path.write_bytes(truncated_path.read_bytes()[:500])
    (IMAGE_DIRECTORY / "text.jpg").write_text("not an image")
    (IMAGE_DIRECTORY / "dangling link.png").symlink_to("missing")
    save_image("float.tiff", np.ones((8, 8), np.float32))
    save_image("int.tiff", np.ones((8, 8), np.int32))
    with pytest.raises(
        DataError, match=r"(?s)cut\.png.*dangling link.*float\.tiff.*int\.tiff.*text\.jpg"
    ) as error_info:
        read_image_files(IMAGE_DIRECTORY)
    assert "good.png" not in str(error_info.value)


def test_directory_without_images_is_rejected():
    IMAGE_DIRECTORY.mkdir()
    with pytest.raises(DataError, match="no images"):
        read_image_files(IMAGE_DIRECTORY)


def test_cache_is_reused_until_a_file_changes(monkeypatch):
    save_image("a.bmp", PIXELS[0])
    read_image_files(IMAGE_DIRECTORY)
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        np.testing.assert_array_equal(read_image_files(IMAGE_DIRECTORY).examples, PIXELS[:1])
    save_image("a.bmp", PIXELS[1])
    np.testing.assert_array_equal(read_image_files(IMAGE_DIRECTORY).examples, PIXELS[1:2])
    assert len(list(Path(".cache").rglob("images.npy"))) == 1


def test_large_rotated_cmyk_jpeg_is_decoded_upright():
    upright = np.zeros((1200, 900, 3), np.uint8)
    upright[:600, :, 0] = upright[600:, :, 2] = 200
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 8
    save_image(
        "a.JPEG", Image.fromarray(np.rot90(upright, -1)).convert("CMYK"), exif=exif, quality=95
    )
    assert read_image_files(IMAGE_DIRECTORY, NATIVE_SIZE).examples.shape == (1, 1200, 900, 3)
    pixels = read_image_files(IMAGE_DIRECTORY, 32).examples[0].astype(int)
    assert np.abs(pixels[:12] - (200, 0, 0)).max() < 6
    assert np.abs(pixels[20:] - (0, 0, 200)).max() < 6


def test_oversized_image_is_rejected_from_its_header():
    path = save_image("oversized.png", PIXELS[0])
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(DataError, match="20000x20000 is over 250,000,000 pixels"):
        read_image_files(IMAGE_DIRECTORY)


def test_archive_with_backslashes_is_read_unless_corrupt_or_oversized(monkeypatch):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(save_image("a.bmp", PIXELS[0]), "set\\cat\\a.bmp")
        archive.write(save_image("b.bmp", PIXELS[1]), "set\\dog\\b.bmp")
    assert read_dataset("a.zip").class_names == ("cat", "dog")
    content = Path("a.zip").read_bytes()
    for name, corrupt_content, pattern in [
        ("truncated.zip", content[:-50], r"truncated\.zip .*zip archive"),
        ("modified.zip", content[:500] + b"changed" + content[507:], r"a\.bmp: Bad CRC"),
    ]:
        Path(name).write_bytes(corrupt_content)
        with pytest.raises(DataError, match=pattern):
            read_dataset(name)
    monkeypatch.setattr(file_index, "MAX_ARCHIVE_BYTES", 5000)
    with pytest.raises(DataError, match=r"6,252 bytes.*5,000"):
        read_dataset("a.zip")


def encode_16_bit_rgb_png(pixels):
    def encode_chunk(name, content):
        checksum = struct.pack(">I", zlib.crc32(name + content))
        return struct.pack(">I", len(content)) + name + content + checksum

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0)
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(rows), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(encode_chunk(*item) for item in chunks.items())


@pytest.mark.parametrize("is_colour", [False, True])
def test_12_bit_files_are_rejected_despite_a_hot_pixel(is_colour):
    def save_scaled_image(factor):
        pixels = PIXELS[0].astype("u2") * factor
        pixels[0, :3] = 65535
        path = save_image("a.png", pixels[..., 0])
        if is_colour:
            path.write_bytes(encode_16_bit_rgb_png(pixels))

    for factor, remedy in [(16, "multiply by 16"), (64, "multiply by 4")]:
        save_scaled_image(factor)
        with pytest.raises(DataError, match=remedy):
            read_image_files(IMAGE_DIRECTORY)
    save_scaled_image(257)
    np.testing.assert_array_equal(
        read_image_files(IMAGE_DIRECTORY).examples[0, 1:, :, 0], PIXELS[0, 1:, :, 0]
    )


@pytest.mark.parametrize("as_archive", [False, True])
def test_split_directories_are_selected_by_use(as_archive):
    names = ["Train/cat/0.png", "Train/dog/1.png", "unlabelled/2.png", "val/dog/3.png"]
    for name, pixels in zip(names, PIXELS, strict=True):
        save_image(name, pixels)
    source = (
        shutil.make_archive("a", "zip", ".", IMAGE_DIRECTORY) if as_archive else IMAGE_DIRECTORY
    )
    training = read_dataset(source)
    np.testing.assert_array_equal(training.examples, PIXELS[:3])
    assert (training.labels.tolist(), training.class_names) == ([0, 1, -1], ("cat", "dog"))
    held_out = read_dataset(source, use=DataUse.TEST)
    np.testing.assert_array_equal(held_out.examples, PIXELS[3:])
    assert held_out.class_names == ("dog",)
    assert len(read_dataset(source, use=DataUse.PREDICT).examples) == 4
    assert read_dataset(source, detect_splits=False).class_names == ("Train", "val")


def test_train_directory_without_a_held_out_split_is_a_class():
    save_image("car/a.png", PIXELS[0])
    save_image("train/b.png", PIXELS[1])
    assert read_image_files(IMAGE_DIRECTORY).class_names == ("car", "train")


def test_overlapping_reads_succeed_and_restore_process_state(monkeypatch):
    save_image("a.png", PIXELS[0])
    state_before = (Image.MAX_IMAGE_PIXELS, list(warnings.filters))
    first_is_decoding, second_is_decoding = threading.Event(), threading.Event()

    def convert_in_order(*arguments):
        """The first read starts first and ends first, so the two contexts do not nest."""
        if first_is_decoding.is_set():
            second_is_decoding.set()
            first.result(timeout=60)
        else:
            first_is_decoding.set()
            assert second_is_decoding.wait(60)
        return convert_image(*arguments)

    monkeypatch.setattr(image_files, "convert_image", convert_in_order)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(read_image_files, IMAGE_DIRECTORY)
        assert first_is_decoding.wait(60)
        second = read_image_files(IMAGE_DIRECTORY)
    np.testing.assert_array_equal([first.result().examples, second.examples], [PIXELS[:1]] * 2)
    assert state_before == (Image.MAX_IMAGE_PIXELS, warnings.filters)


@pytest.mark.parametrize(
    ("directories", "class_names", "example_count"),
    [
        ("training_set/a training_set/b test_set/a", ("a", "b"), 2),
        ("train2017/a train2017/b val2017/a", ("a", "b"), 2),
        ("train/a train/b", ("a", "b"), 2),
        ("cat test_tube train_station", ("cat", "test_tube", "train_station"), 3),
    ],
)
def test_split_names_are_distinguished_from_class_names(directories, class_names, example_count):
    for directory in directories.split():
        save_image(f"{directory}/image.png", PIXELS[0])
    dataset = read_dataset(IMAGE_DIRECTORY)
    assert (dataset.class_names, len(dataset.examples)) == (class_names, example_count)
