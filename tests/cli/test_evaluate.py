import json
from pathlib import Path

import numpy as np
import pytest
from helpers import make_images, train_tiny_run
from PIL import Image

from probgan_tf.cli import evaluate, formatting
from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor

pytestmark = pytest.mark.usefixtures("tiny_inception")

METRIC_KEYS = (
    "frechet_distance",
    "inception_score",
    "inception_score_std",
    "kernel_distance",
    "precision",
    "recall",
    "density",
    "coverage",
)


@pytest.fixture
def run_evaluate(capsys):
    """Returns a function that runs the command with --json, and parses its output."""

    def run_with_json(*arguments):
        capsys.readouterr()
        assert evaluate.main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_with_json


def write_image_directory(directory, images):
    Path(directory).mkdir(exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"{directory}/{index:03d}.png")


@pytest.mark.slow
def test_checkpoint_and_its_saved_samples_get_equal_metrics(run_evaluate, monkeypatch, capsys):
    write_image_directory("photos", make_images(40, 20)[:, :17])
    run = train_tiny_run("photos", image_size=8, method="bgan", depth=1, steps=1)
    saved_results = []
    for out in ("pngs", "x.npz"):
        run.save_samples(out, 130)
        saved_results.append(run_evaluate(f"--samples={out}", "--reference=photos"))
    monkeypatch.chdir("pngs")  # the run must find its data from another working directory
    result = run_evaluate("--ckpt=../run", "--num=130", "--figure=../neighbours.png")
    assert (result["num_samples"], result["num_reference"]) == (130, 40)
    assert result["checksum"] == "c0ffee"
    assert len(result["generators"]) == run.config.num_generators
    assert Image.open("../neighbours.png").height > 500
    expected = {key: result[key] for key in METRIC_KEYS}
    assert None not in expected.values()
    for saved_result in saved_results:
        assert {key: saved_result[key] for key in METRIC_KEYS} == expected

    write_image_directory("../photos", make_images(1, 20, seed=5))
    assert evaluate.main(["--ckpt=../run"]) == 1
    assert f"--reference={run.config.dataset}" in capsys.readouterr().err


def test_statistics_file_gives_distance_of_its_images_at_native_size(run_evaluate):
    real_images = make_images(60, 100)[:, :70]
    np.save("real.npy", real_images)
    write_image_directory("samples", make_images(50, 100, seed=1)[:, :70] // 2)
    features = load_feature_extractor("inception").embed_images(real_images)
    np.savez_compressed("stats.npz", mu=features.mean(0), sigma=np.cov(features, rowvar=False))
    expected = run_evaluate("--samples=samples", "--reference=real.npy")["frechet_distance"]
    result = run_evaluate("--samples=samples", "--reference=stats.npz")
    assert result["example_shape"] == [70, 100, 3]
    assert result["frechet_distance"] == pytest.approx(expected, rel=1e-5)
    assert (result["recall"], result["num_reference"]) == (None, None)
    assert not list(Path(".cache").rglob("images.npy"))  # samples are not cached


@pytest.mark.parametrize(
    ("arrays", "expected_texts"),
    [
        ({"mu": np.zeros(20), "sigma": np.eye(20)}, ["20", "16", "--features"]),
        ({"mu": np.zeros(16)}, ["stats.npz", "sigma"]),
        ({"mu": np.zeros(16), "sigma": np.eye(3)}, ["stats.npz", "(3, 3)"]),
        ({"mu": np.full(16, np.nan), "sigma": np.eye(16)}, ["stats.npz", "NaN"]),
    ],
    ids=["feature_count", "missing_sigma", "sigma_shape", "not_finite"],
)
def test_invalid_statistics_file_fails(arrays, expected_texts, capsys):
    np.save("samples.npy", make_images())
    np.savez("stats.npz", **arrays)
    assert evaluate.main(["--samples=samples.npy", "--reference=stats.npz"]) == 1
    message = capsys.readouterr().err
    assert all(text in message for text in expected_texts), message


@pytest.mark.slow
def test_only_inception_metrics_are_labelled_fid_is_and_kid(run_evaluate, runs):
    np.save("colour.npy", make_images(30))
    result = run_evaluate(f"--ckpt={runs}/images", "--reference=colour.npy", "--num=40")
    assert {"FID", "IS", "KID", "COLLAPSED"} <= set(formatting.format_result(result).split())
    text = formatting.format_result(result | {"features": "dinov2", "inception_score": None})
    assert "Fréchet distance" in text
    assert {"FID", "IS", "KID"}.isdisjoint(text.split())
    text = formatting.format_result(result | {"features": "inception_torchvision"})
    for label in ("FID", "IS", "KID"):
        assert text.split().count(label) == text.count(f"{label} (torchvision)") > 0


@pytest.mark.slow
def test_synthetic_run_reports_real_data_and_paper_baselines(run_evaluate, runs, capsys):
    arguments = [f"--ckpt={runs}/synthetic", "--num=500"]
    result = run_evaluate(*arguments)
    assert (result["covered_modes"], result["cover_error"], result["recall"]) == (0, None, 0)
    assert (result["real_data"]["covered_modes"], result["paper"]["hit_distance"]) == (10, 6.4)
    assert evaluate.main([*arguments, "--figure=hits.png"]) == 0
    assert "covered modes 0 10 -" in " ".join(capsys.readouterr().out.split())
    assert Image.open("hits.png").width > 500
