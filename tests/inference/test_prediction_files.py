import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from probgan_tf import Predictions
from probgan_tf.cli import predict
from probgan_tf.errors import ConfigError
from probgan_tf.inference.prediction_files import write_predictions


def make_predictions(class_name="a", files=()):
    zeros = np.zeros(1)
    return Predictions(np.array([[0.9, 0.1]]), zeros, zeros, np.array([class_name, "b"]), files)


@given(st.text('a;,=+-@" \t\n', min_size=1, max_size=8))
@example("a;=1+1;")
def test_csv_has_no_formula_cell_under_any_delimiter(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("csv") / "predictions.csv"
    write_predictions(make_predictions(name, [name]), path)
    text = path.read_text()
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
    _, row = csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC)
    assert [row[0].replace("'", ""), row[1].replace("'", ""), row[2]] == [name, name, 0.9]


def test_csv_identifies_examples_without_files_by_row():
    write_predictions(make_predictions(), Path("predictions.csv"))
    assert Path("predictions.csv").read_text().splitlines() == [
        '"row","class","probability","predictive_entropy","mutual_information","p(a)","p(b)"',
        '0,"a",0.9,0.0,0.0,0.9,0.1',
    ]


def test_unsupported_suffix_raises():
    with pytest.raises(ConfigError, match=r"`out`.*predictions\.txt"):
        write_predictions(make_predictions(), Path("predictions.txt"))


def test_predict_command_does_not_overwrite_foreign_file(capsys):
    Path("labels.csv").write_text("user content")
    assert predict.main(["--ckpt=run", "--inputs=inputs.npy", "--out=labels.csv"]) == 2
    assert "labels.csv" in capsys.readouterr().err
    assert Path("labels.csv").read_text() == "user content"


@pytest.mark.slow
def test_csv_and_npz_hold_same_predictions(image_classifier_run, image_directory):
    flags = [f"--ckpt={image_classifier_run.path}", f"--inputs={image_directory}/test"]
    for name in ("out.csv", "out.npz", "out.csv"):  # the third call replaces the first file
        assert predict.main([*flags, f"--out={name}"]) == 0
    arrays, rows = (
        np.load("out.npz"),
        list(csv.DictReader(Path("out.csv").read_text().splitlines())),
    )
    assert [file.split("/")[0] for file in arrays["files"]] == arrays["classes"].tolist()
    assert [row["file"].lstrip("'") for row in rows] == arrays["files"].tolist()
    assert {row["class"] for row in rows} == {"'=red()", "green", "indigo"}
    assert not any(cell.startswith("=") for row in rows for cell in (*row, *row.values()))
    probabilities = [float(row["p(green)"]) for row in rows]
    np.testing.assert_allclose(probabilities, arrays["probabilities"][:, 1], rtol=1e-5)
