"""What all commands share: flag names in messages, exit codes and the import of TensorFlow."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from absl import flags
from helpers import make_vectors

import probgan_tf
from probgan_tf.cli import command, main
from probgan_tf.errors import ConfigError, DataError


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Lower `num` or `eval_num`.", "Lower --num or --eval_num."),
        ("`learning_rate=0.1` is too high.", "--learning_rate=0.1 is too high."),
        ('Give `num_labels="all"`.', "Give --num_labels=all."),
        ("Give `detect_splits=False`.", "Give --nodetect_splits."),
        ("Give `parts`, `mu=0` or `out`.", "Give `parts`, `mu=0` or `out`."),
        ("steps=3 in `tf.data`", "steps=3 in `tf.data`"),
    ],
)
def test_format_flags_rewrites_only_settings_and_command_flags(message, expected):
    assert command.format_flags(message, {"num"}) == expected


def test_library_error_names_parameter_in_python_and_flag_in_command(capsys):
    np.save("x.npy", make_vectors())
    with pytest.raises(ConfigError, match="`figure`") as raised:
        probgan_tf.score("x.npy", "x.npy", figure=True)
    assert "--" not in str(raised.value)
    assert main.main(["evaluate", "--samples=x.npy", "--reference=x.npy", "--figure=x.png"]) == 2
    expected = str(raised.value).replace("`figure`", "--figure").replace("`samples`", "--samples")
    assert capsys.readouterr().err == f"Error: {expected}\n"


def test_run_command_names_flags_in_log_lines(capsys):
    def log_warning(_):
        logging.getLogger("probgan_tf.example").warning("Raise `%s`.", "steps")

    assert command.run_command(log_warning, flags.FlagValues(), "", []) == 0
    assert capsys.readouterr().err == "Raise --steps.\n"


@pytest.mark.parametrize(
    ("error", "exit_code"),
    [(ConfigError(), 2), (DataError(), 1), (OSError(), 1), (KeyboardInterrupt(), 130)],
)
def test_run_command_maps_error_to_exit_code(error, exit_code):
    def raise_error(_):
        raise error

    assert command.run_command(raise_error, flags.FlagValues(), "", []) == exit_code


def assert_fails_without_output(arguments, exit_code, expected_text, capsys):
    assert main.main(arguments.split()) == exit_code
    assert expected_text in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_text"),
    [
        ("train --method=probgan", 2, "gan, mgan"),
        ("train --objective=hinge", 2, "mm, ns"),
        ("train --stpes=3", 2, "'steps'?"),
        ("train --steps=many", 2, "--steps"),
        ("train --dataset=cifar", 1, "synthetic, cifar10"),
        ("train cifar10", 2, "--name=value"),
        ("prepare --out=x.npz", 2, "--dataset"),
        ("prepare --dataset=synthetic --out=x.npy", 2, ".npz"),
        ("sample --num=3", 2, "--ckpt"),
        ("sample --ckpt=missing", 1, "--workdir"),
        ("sample --ckpt=x --num=0", 2, "--num"),
        ("sample --ckpt=x --interpolate --out=x.npz", 2, "--out=x.npz"),
        ("sample --ckpt=x --interpolate --posterior=all", 2, "--posterior"),
        ("evaluate --samples=x.npz", 2, "--reference"),
        ("evaluate --ckpt=x --samples=y --reference=z", 2, "--ckpt"),
        ("evaluate --samples=y --reference=z --posterior=all", 2, "--posterior"),
        ("evaluate --ckpt=x --features=dino", 2, "inception_torchvision, dinov2, resnet18"),
        ("reproduce --experiment=depth --features=dinov2", 2, "Omit --features"),
        ("evaluate --ckpt=x --figure=data.npz", 2, "--figure=data.npz"),
    ],
)
def test_invalid_flag_fails_without_output(arguments, exit_code, expected_text, capsys):
    assert_fails_without_output(arguments, exit_code, expected_text, capsys)


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_inception")
@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_text"),
    [
        ("train --workdir={runs}/images/config.yaml", 1, "config.yaml"),
        (
            "prepare --dataset=synthetic --out={runs}/images/checkpoints/step-000000010.npz",
            2,
            "step-000000010.npz",
        ),
        ("sample --ckpt={runs}/images/config.yaml", 1, "config.yaml"),
        ("sample --ckpt={runs}/images --out=x.jpg", 2, "x.jpg"),
        ("sample --ckpt={runs}/images --out=x.png --num=50000", 2, "10,000"),
        ("sample --ckpt={runs}/synthetic --out=pngs", 2, "vectors"),
        ("sample --ckpt={runs}/images/best", 1, "--eval_every"),
        ("evaluate --ckpt={runs}/images", 1, "--reference"),
        ("evaluate --ckpt={runs}/images --reference=synthetic", 1, "(100,)"),
        ("evaluate --ckpt={runs}/synthetic --num=1", 1, "--num"),
    ],
)
def test_invalid_use_of_run_fails_without_output(arguments, exit_code, expected_text, runs, capsys):
    assert_fails_without_output(arguments.format(runs=runs), exit_code, expected_text, capsys)


@pytest.mark.slow
def test_help_and_invalid_flags_do_not_import_tensorflow():
    script = """
import sys
from probgan_tf.cli import main
assert all(main.main([name, "--help"]) == 0 for name in main.COMMANDS)
assert main.main(["train", "--dataset=cifar"]) == 1
assert main.main(["evaluate", "--ckpt=x", "--features=dino"]) == 2
assert main.main(["sample", "--ckpt=missing"]) == 1
assert "tensorflow" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
