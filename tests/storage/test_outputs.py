import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.storage import outputs
from probgan_tf.storage.outputs import OutputKind, OverwriteError


def write_file(path, content, kind=OutputKind.SAMPLES):
    with outputs.write_file(Path(path), kind) as file:
        file.write(content)


def write_directory(path, names):
    with outputs.write_directory(Path(path), OutputKind.SAMPLES) as directory:
        for name in names:
            (directory / name).write_text(name)


@given(st.lists(st.tuples(st.booleans(), st.binary(min_size=1, max_size=4)), max_size=6))
def test_write_file_replaces_only_its_own_unmodified_output(tmp_path_factory, actions):
    path, is_replaceable = tmp_path_factory.mktemp("outputs") / "x", True
    for is_user_edit, content in actions:
        if is_user_edit:
            path.write_bytes(b"user:" + content)
            is_replaceable = False
        elif is_replaceable:
            write_file(path, content)
            assert path.read_bytes() == content
        else:
            with pytest.raises(OverwriteError):
                write_file(path, content)
            assert path.read_bytes().startswith(b"user:")


def test_write_file_rejects_another_kind_and_a_copy():
    write_file("data.npz", b"1", OutputKind.PREPARED_DATA)
    Path("data.npz").copy("copy.npz")
    for name, kind in [("data.npz", OutputKind.SAMPLES), ("copy.npz", OutputKind.PREPARED_DATA)]:
        with pytest.raises(OverwriteError, match=name):
            write_file(name, b"2", kind)
        assert Path(name).read_bytes() == b"1"


def test_write_file_rejects_an_edit_made_during_the_write():
    write_file("x", b"1")
    with pytest.raises(OverwriteError), outputs.write_file(Path("x"), OutputKind.SAMPLES):
        Path("x").write_bytes(b"edit")
    assert Path("x").read_bytes() == b"edit"


def test_write_file_follows_a_symlink_and_accepts_an_empty_file():
    Path("target").touch()
    Path("link").symlink_to("target")
    write_file("link", b"1")
    write_file("link", b"2")
    assert Path("link").is_symlink()
    assert Path("target").read_bytes() == b"2"


def test_write_directory_replaces_its_files_and_keeps_hidden_ones():
    write_directory("out", "abc")
    Path("out/.DS_Store").write_text("x")
    write_directory("out", "bd")
    assert sorted(os.listdir("out")) == [".DS_Store", "b", "d"]


@pytest.mark.parametrize("name", ["a", "new", "nested/new"])
def test_write_directory_rejects_an_edited_or_added_file(name):
    write_directory("out", "ab")
    Path("out/nested").mkdir()
    Path("out", name).write_text("user")
    with pytest.raises(OverwriteError, match=name):
        write_directory("out", "c")
    assert (Path("out", name).read_text(), Path("out/b").read_text()) == ("user", "b")


def test_interrupted_write_directory_keeps_the_earlier_output():
    write_directory("out", "ab")
    with pytest.raises(KeyboardInterrupt), outputs.write_directory(Path("out"), OutputKind.SAMPLES):
        raise KeyboardInterrupt
    assert sorted(os.listdir("out")) == ["a", "b"]
    write_directory("out", "c")
    assert os.listdir("out") == ["c"]
