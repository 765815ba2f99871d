import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import make_blobs, make_images

from probgan_tf.cli import export

pytestmark = pytest.mark.slow

SERVING_SCRIPT = """
import sys

sys.modules.update(probgan_tf=None, tensorflow_probability=None)  # importing them now fails

import numpy as np
import tensorflow as tf

for kind in ("images", "vectors"):
    sampler = tf.saved_model.load(f"{kind}-sampler")
    classifier = tf.saved_model.load(f"{kind}-default")
    outputs = classifier.signatures["serving_default"](examples=np.load(f"{kind}.npy"))
    numeric_outputs = {name: value for name, value in outputs.items() if value.dtype != tf.string}
    classes = outputs["classes"].numpy().astype(str)
    np.savez(kind, **sampler.sample(500, 7), **numeric_outputs, classes=classes)
try:
    sampler.sample(1, 2**16)
except tf.errors.InvalidArgumentError as error:
    print(error.message)
"""


def test_exported_models_match_run_in_process_without_package(
    image_classifier_run, vector_classifier_run
):
    runs = {"images": image_classifier_run, "vectors": vector_classifier_run}
    inputs = {"images": make_images(), "vectors": make_blobs(24)[0].astype(np.float32)}
    for kind, run in runs.items():
        np.save(kind, inputs[kind])
        assert export.main([f"--ckpt={run.path}", f"--out={kind}-default"]) == 0
        sampler_flags = [f"--out={kind}-sampler", "--model=sampler", "--posterior=all"]
        assert export.main([f"--ckpt={run.path}", *sampler_flags]) == 0
    process = subprocess.run([sys.executable, "-c", SERVING_SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "seed from 0 to 65535" in process.stdout
    for kind, run in runs.items():
        actual, samples = np.load(f"{kind}.npz"), run.sample(500, seed=7, posterior="all")
        np.testing.assert_allclose(actual["examples"], samples.examples, rtol=1e-6)
        np.testing.assert_array_equal(actual["generator"], samples.generator)
        predictions = run.predict(inputs[kind])
        for name in ("probabilities", "predictive_entropy", "mutual_information"):
            np.testing.assert_allclose(actual[name], getattr(predictions, name), atol=1e-6)
        np.testing.assert_array_equal(actual["classes"], predictions.classes)
        np.testing.assert_allclose(actual["anomaly_score"], predictions.anomaly_score, rtol=1e-5)


def test_export_replaces_only_an_unmodified_earlier_export(generative_run, capsys):
    flags = [f"--ckpt={generative_run.path}", "--out=model"]
    assert export.main(flags) == 0
    assert export.main(flags) == 0
    Path("model/notes.txt").write_text("user content")
    assert export.main(flags) == 2
    assert "notes.txt" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == [".model.probgan", "model"]
    assert Path("model/notes.txt").read_text() == "user content"
