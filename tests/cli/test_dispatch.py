import pytest
from helpers import ROOT

import probgan_tf
from probgan_tf.cli import main


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_text"),
    [([], 0, "reproduce"), (["--version"], 0, probgan_tf.__version__), (["trian"], 2, "'train'?")],
)
def test_main_lists_and_finds_its_commands(arguments, exit_code, expected_text, capsys):
    assert main.main(arguments) == exit_code
    assert expected_text in "".join(capsys.readouterr())


def test_bin_has_a_script_for_every_command():
    assert sorted(main.COMMANDS) == sorted(path.name for path in (ROOT / "bin").iterdir())
