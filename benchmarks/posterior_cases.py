"""The problems on which `posterior_methods` compares the methods."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import probgan_tf
from benchmarks.synthetic_modes import (
    COVERED_RELATIVE_FREQUENCY,
    MIXTURES,
    GaussianMixture,
    compute_hit_fractions,
)
from probgan_tf.config.choices import DataKind
from probgan_tf.data.loading import read_dataset

type Scores = dict[str, float]

PIXEL_FEATURES = "pixels"
_TEST_FRACTION = 0.3
_POSTERIOR_SUFFIXES = {"latest": "", "all": ", posterior=all"}
_MIXTURE_EXAMPLE_COUNT = 20_000
_MIXTURE_SAMPLE_COUNT = 20_000
_RARE_WEIGHT = 0.01
_FEW_IMAGE_COUNT = 500
_IMAGE_SAMPLE_COUNT = 1000


@dataclasses.dataclass(frozen=True)
class Trial:
    """One run of a case.

    Attributes:
        seed: The seed of the data and of the run.
        settings: The run's other settings.
        images: The dataset that a case on images draws from.
        features: The feature extractor that such a case evaluates on, or `PIXEL_FEATURES`.
    """

    seed: int
    settings: Mapping[str, Any]
    images: str = ""
    features: str = ""

    @contextlib.contextmanager
    def train_run(self, data: Any) -> Iterator[probgan_tf.Run]:
        """Trains on `data`, in a run directory that is deleted when the context exits."""
        with tempfile.TemporaryDirectory() as workdir:
            yield probgan_tf.train(
                data, seed=self.seed, workdir=workdir, progress=False, **self.settings
            )


@dataclasses.dataclass(frozen=True)
class Case:
    """A problem on which the methods are compared.

    Attributes:
        measure: Trains a trial and returns its scores. Tuning minimises the first of them.
        kind: The kind of data, which selects the default learning rate.
        settings: The settings that every method uses.
    """

    measure: Callable[[Trial], Scores]
    kind: DataKind
    settings: Mapping[str, Any]


def score_mixture(samples: np.ndarray, mixture: GaussianMixture, weights: np.ndarray) -> Scores:
    """Compares the fraction of `samples` that hit each mode with that mode's weight.

    The error is the mean over the modes of |hit fraction / weight - 1|, so a rare mode counts as
    much as a common one.
    """
    hit_fractions = compute_hit_fractions(samples, mixture)
    relative_frequencies = hit_fractions / weights
    return {
        "frequency error": float(np.abs(relative_frequencies - 1).mean()),
        "covered modes": float((relative_frequencies > COVERED_RELATIVE_FREQUENCY).sum()),
        "hit ratio": float(hit_fractions.sum()),
    }


def _measure_mixture(trial: Trial, mixture: GaussianMixture, weights: np.ndarray) -> Scores:
    random = np.random.default_rng(trial.seed)
    means = random.choice(mixture.centers, _MIXTURE_EXAMPLE_COUNT, p=weights)
    with trial.train_run(random.normal(means, mixture.stddev)) as run:
        scores = {}
        for posterior, suffix in _POSTERIOR_SUFFIXES.items():
            samples = run.sample(_MIXTURE_SAMPLE_COUNT, posterior=posterior).examples
            for name, value in score_mixture(np.asarray(samples), mixture, weights).items():
                scores[name + suffix] = value
    return scores


def measure_rare_modes(trial: Trial) -> Scores:
    """A ring of eight Gaussians with sigma 0.1, in which every second mode has a weight of 1%."""
    weights = np.tile([0.25 - _RARE_WEIGHT, _RARE_WEIGHT], 4)
    return _measure_mixture(trial, MIXTURES["ring"]._replace(stddev=0.1), weights)


def measure_long_run(trial: Trial) -> Scores:
    """The grid of 25 Gaussians, whose modes a GAN may lose while its learning rate is constant."""
    return _measure_mixture(trial, MIXTURES["grid"], np.full(25, 1 / 25))


def _score_images(samples: np.ndarray, reference: np.ndarray, features: str) -> dict[str, Any]:
    if features != PIXEL_FEATURES:
        return probgan_tf.score(samples, reference, features=features)
    from probgan_tf.evaluation.metrics import distances, neighbours  # after start_tensorflow

    pixels = [images.reshape(len(images), -1) / 255 for images in (reference, samples)]
    prdc = neighbours.compute_prdc(
        pixels[0], neighbours.compute_squared_radii(pixels[0]), pixels[1]
    )
    distance = distances.compute_frechet_distance(*map(distances.Gaussian.fit, pixels))
    return vars(prdc) | {"frechet_distance": distance}


def measure_few_images(trial: Trial) -> Scores:
    """Trains on 500 images, and compares the samples with other images of the same dataset."""
    images = read_dataset(trial.images, int(trial.settings.get("image_size", 0))).examples
    indices = np.random.default_rng(trial.seed).permutation(len(images))
    held_out = images[np.sort(indices[_FEW_IMAGE_COUNT:][:_IMAGE_SAMPLE_COUNT])]
    scores = {}
    with trial.train_run(images[np.sort(indices[:_FEW_IMAGE_COUNT])]) as run:
        for posterior, suffix in _POSTERIOR_SUFFIXES.items():
            samples = np.asarray(run.sample(_IMAGE_SAMPLE_COUNT, posterior=posterior).examples)
            metrics = _score_images(samples, held_out, trial.features)
            for name in ("frechet_distance", "precision", "recall"):
                scores[name + suffix] = metrics[name]
    return scores


def measure_uncertainty(trial: Trial) -> Scores:
    """Classifies eight of scikit-learn's digit classes, and treats the other two as anomalies."""
    rows, targets = load_digits(return_X_y=True)
    is_unseen = np.isin(targets, np.random.default_rng(trial.seed).choice(10, 2, replace=False))
    training_rows, test_rows, training_targets, test_targets = train_test_split(
        rows[~is_unseen], targets[~is_unseen], test_size=_TEST_FRACTION, random_state=trial.seed
    )
    with trial.train_run((training_rows, training_targets)) as run:
        metrics = run.test((test_rows, test_targets))
        predictions = run.predict(np.concatenate([test_rows, rows[is_unseen]]))
    is_anomaly = np.arange(predictions.example_count) >= len(test_rows)
    return {
        "negative log-likelihood": -metrics["log_likelihood"],
        "accuracy": metrics["accuracy"],
        "calibration error": metrics["calibration_error"],
        **{
            f"AUROC of {name}": float(roc_auc_score(is_anomaly, getattr(predictions, name)))
            for name in ("predictive_entropy", "mutual_information")
        },
    }


_PLAIN_VECTORS = {"column_types": "none"}
# Temperature scaling would hide the posterior's own calibration. `gan` gets as many heads.
_UNCALIBRATED_CLASSIFIER = {"num_labels": 50, "calibration_share": 0, "num_discriminators": 4}
CASES = {
    "rare_modes": Case(measure_rare_modes, DataKind.VECTORS, _PLAIN_VECTORS | {"steps": 20_000}),
    "long_run": Case(
        measure_long_run, DataKind.VECTORS, _PLAIN_VECTORS | {"steps": 200_000, "decay_share": 0}
    ),
    "few_images": Case(measure_few_images, DataKind.IMAGES, {"steps": 10_000, "width": 32}),
    "uncertainty": Case(
        measure_uncertainty,
        DataKind.VECTORS,
        _PLAIN_VECTORS | _UNCALIBRATED_CLASSIFIER | {"steps": 2000, "posterior_every": 125},
    ),
}
