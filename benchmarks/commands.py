"""Times the commands on generated data, and the training step under several configurations.

.venv/bin/python -m benchmarks.commands commands|posterior|sizes|pairs
"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import harness
from probgan_tf.cli.main import COMMANDS
from probgan_tf.config.choices import MethodName, ObjectiveName

_STEP_CONFIGURATIONS = [  # image size, steps in a timed window, flags
    (32, 20, "--width=32"),
    (32, 20, "--width=32 --config=paper"),
    (48, 8, "--width=32"),
    (64, 6, "--width=32"),
    (32, 4, "--width=32 --num_generators=100"),
    (32, 6, "--width=32 --noshare_generators --noshare_discriminators"),
    (32, 20, "--width=32 --num_labels=100"),
    (32, 4, "--width=128"),
]


def time_step_by_configuration() -> None:
    """Prints the step time for several image sizes and network sizes."""
    harness.print_table_header("Image size (px)", "Flags", "Seconds per step")
    for image_size, window_steps, flags in _STEP_CONFIGURATIONS:
        seconds = harness.time_training_step(
            *flags.split(), window_steps=window_steps, image_size=image_size
        )
        harness.print_table_row(image_size, f"`{flags}`", f"{seconds:.3f}")


def time_step_by_method_and_objective() -> None:
    """Prints the step time for every pair of method and objective."""
    harness.print_table_header("Milliseconds per step", *(f"`{name}`" for name in ObjectiveName))
    for method in MethodName:
        cells = []
        for objective in ObjectiveName:
            flags = ["--width=32", f"--method={method}", f"--objective={objective}"]
            cells.append(f"{1000 * harness.time_training_step(*flags, window_steps=12):.0f}")
        harness.print_table_row(f"`{method}`", *cells)


def _time_command(description: str, command_line: str) -> None:
    command, *flags = command_line.split()
    seconds = harness.run_command(command, *flags)
    harness.print_table_row(f"`bin/{command}`", description, f"{seconds:.1f}")


def time_commands() -> None:
    """Prints the duration of complete commands. Writes to the working directory."""
    harness.print_table_header("Command", "Work", "Seconds")
    for command in COMMANDS:
        _time_command("`--help`", f"{command} --help")
    np.save("data.npy", harness.make_random_images(2000))
    for width in (32, 128):
        _time_command(
            f"Start, train one step and save, at width {width}",
            f"train --dataset=data.npy --steps=1 --width={width} --workdir=run{width}",
        )
        _time_command(f"One grid, at width {width}", f"sample --ckpt=run{width} --out=grid.png")
        _time_command(
            f"50,000 images to an `.npz` file, at width {width}",
            f"sample --ckpt=run{width} --num=50000",
        )
    _time_command(
        "50,000 images to a directory, at width 32", "sample --ckpt=run32 --num=50000 --out=images"
    )
    for description in ("Decode that directory", "The same, from the cache"):
        _time_command(description, "prepare --dataset=images --out=images.npz")
    Path("photos").mkdir()
    for index, pixels in enumerate(harness.make_random_images(200, 64)):
        Image.fromarray(pixels).resize((2000, 1500)).save(f"photos/{index}.jpg")
    _time_command("200 JPEG files of 3 megapixels", "prepare --dataset=photos --out=photos.npz")
    for description in (
        "2,000 samples and 2,000 real images, with ResNet-18",
        "The same, with cached reference features",
    ):
        _time_command(description, "evaluate --ckpt=run32 --features=resnet18 --num=2000")
    _time_command(
        "Start, train one step and save, on `synthetic`", "train --steps=1 --workdir=vectors"
    )
    _time_command("50,000 samples of that run", "evaluate --ckpt=vectors")


def time_posterior_commands() -> None:
    """Prints the duration of commands on a classifier's run with all of its posterior samples."""
    harness.print_table_header("Command", "Work", "Seconds")
    np.savez("data.npz", images=harness.make_random_images(10_000), labels=np.arange(10_000) % 10)
    Image.fromarray(harness.make_random_images(1)[0]).save("image.png")
    flags = "--dataset=data.npz --width=32 --num_labels=100 --steps=16 --posterior_every=1"
    harness.run_command("train", *flags.split(), "--workdir=run")
    _time_command("One image", "predict --ckpt=run --inputs=image.png")
    _time_command("10,000 images to a CSV file", "predict --ckpt=run --inputs=data.npz")
    _time_command(
        "50,000 images with `--posterior=all`", "sample --ckpt=run --num=50000 --posterior=all"
    )
    _time_command("`--interpolate`", "sample --ckpt=run --interpolate")
    _time_command("The classifier", "export --ckpt=run --out=classifier")
    _time_command("The sampler", "export --ckpt=run --out=sampler --model=sampler")


_TABLES = {
    "commands": time_commands,
    "posterior": time_posterior_commands,
    "sizes": time_step_by_configuration,
    "pairs": time_step_by_method_and_objective,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=_TABLES)
    print_table = _TABLES[parser.parse_args().table]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        # The commands start with an empty cache, but keep any downloaded weights.
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        os.environ["XDG_CACHE_HOME"] = f"{directory}/cache"
        print_table()


if __name__ == "__main__":
    main()
