"""Runs every code block of the manual, on tiny data and for two steps."""

import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, make_dataset, make_images, make_table, make_vectors
from PIL import Image

import probgan_tf
from probgan_tf.cli import main
from probgan_tf.config.presets import read_preset, resolve_config
from probgan_tf.data import loading
from probgan_tf.runtime import distribute

# Later pages use the runs of earlier ones.
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
CLASS_NAMES = ("a", "b", "unlabelled")
SHORTENING_FLAGS = {
    "train": ["--steps=2", "--width=2", "--num_generators=2"],
    "reproduce": ["--scale=smoke", "--experiment=categorical"],
}


@pytest.fixture
def user_files(tiny_inception, eager_training, monkeypatch):
    """Creates every input that the manual mentions."""
    roots = ("photos", "test_photos", "new_photos", "generated", "sketches")
    class_names = dict.fromkeys(roots, CLASS_NAMES)
    for root, names in (class_names | {"pets": ("cat", "dog")}).items():
        for index, pixels in enumerate(make_images(12, seed=len(root))):
            directory = Path(root, names[index % len(names)])
            directory.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(directory / f"{index}.png")
    shutil.make_archive("photos", "zip", "photos")
    Path("examples").symlink_to(ROOT / "examples")
    make_table().to_csv("train.csv", index=False)
    make_table(seed=1).to_csv("test.csv", index=False)
    np.save("data.npy", make_vectors())
    np.savez("generated.npz", images=make_images())
    np.savez("fid_stats.npz", mu=np.zeros(16), sigma=np.eye(16))
    monkeypatch.setattr(loading, "read_tfds_dataset", lambda *_: make_dataset(make_images()))
    train = probgan_tf.train
    monkeypatch.setattr(probgan_tf, "train", lambda *a, **k: train(*a, **k | {"steps": 2}))


def run_python(source):
    model = keras.Sequential([keras.layers.Dense(1)])
    exec(source, {"probgan_tf": probgan_tf, "model": model, "x": make_vectors(), "loss": "mse"})


def run_yaml(source):
    Path("snippet.yaml").write_text(source)
    resolve_config(read_preset("snippet.yaml"), kind="images")


def run_shell(source):
    # A line continues after a backslash, or inside single quotes.
    for line in re.findall(r"(?:#[^\n]*|'[^']*'|[^\n])+", source.replace("\\\n", "")):
        words = shlex.split(line, comments=True)
        while re.fullmatch(r"[A-Z_]+=.*", words[0]):
            words.pop(0)
        run_command(*words)


def run_command(program, *arguments):
    """Installations, servers and benchmarks are too slow to run, so their targets are checked."""
    match Path(program).name, arguments:
        case name, _ if program.startswith("bin/"):
            flags = [*arguments, *SHORTENING_FLAGS.get(name, [])]
            if name == "evaluate" and not any("held_out" in flag for flag in flags):
                flags.append("--num=20")
            assert main.main([name, *flags]) == 0, (name, arguments)
        case "export", [assignment]:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv(*assignment.split("=", 1))
                patch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", lambda *_: "joined")
                assert distribute._join_hosts.__wrapped__() == "joined"
        case "make", _:
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True)
        case "python", ["-m", module, *_]:
            assert importlib.util.find_spec(module), module
        case "tensorboard", _:
            assert Path(sys.executable).with_name("tensorboard").exists()
        case "pip", _:
            assert arguments[0] in ("install", "wheel")  # tests/install.sh installs the package
        case _:
            pytest.fail(f"No rule runs the documented command {program!r}.")


@pytest.mark.slow
def test_every_snippet_runs(user_files, monkeypatch, subtests):
    monkeypatch.syspath_prepend(ROOT)
    runners = {"python": run_python, "sh": run_shell, "yaml": run_yaml}
    snippets = [
        (page, *block)
        for page in PAGES
        for block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    ]
    assert {language for _, language, _ in snippets} == runners.keys()
    for page, language, source in snippets:
        with subtests.test(page.name):
            runners[language](source)
    assert all(Path(name).exists() for name in ("grid.png", "predictions.csv", "exported"))
