"""Runs bin/train on an .npy file of data with known modes, and evaluates bin/sample's output.

    .venv/bin/python -m benchmarks.synthetic_modes squares|ring|grid

`squares` is ProbGAN's Eq. 10. Any other flag is passed to bin/train.
"""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import harness
from probgan_tf.data.readers.synthetic import make_synthetic_dataset
from probgan_tf.evaluation.metrics.modes import compute_mode_scores, project_onto_modes


class GaussianMixture(NamedTuple):
    """Isotropic 2-D Gaussians."""

    centers: np.ndarray
    stddev: float


_RING_ANGLES = np.arange(8) * np.pi / 4
MIXTURES = {
    "ring": GaussianMixture(2 * np.c_[np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)], 0.02),
    "grid": GaussianMixture(
        np.array(list(itertools.product(range(-4, 5, 2), repeat=2)), float), 0.05
    ),
}
_MIXTURE_EXAMPLE_COUNT = 20_000
_HIT_RADIUS = 3  # in standard deviations from a mode's centre
COVERED_RELATIVE_FREQUENCY = 0.1  # a mode counts as covered above this


def compute_hit_fractions(samples: np.ndarray, mixture: GaussianMixture) -> np.ndarray:
    """Returns the fraction of `samples` within three standard deviations of each mode."""
    distances = np.linalg.norm(samples[:, None] - mixture.centers, axis=2)
    return np.asarray((distances < _HIT_RADIUS * mixture.stddev).mean(axis=0))


def train_and_sample(examples: np.ndarray, flags: list[str]) -> tuple[np.ndarray, float]:
    """Trains on `examples` with `flags`. Returns 50,000 samples and the seconds of training."""
    with tempfile.TemporaryDirectory() as directory:
        data_path, workdir = Path(directory, "data.npy"), Path(directory, "run")
        samples_path = Path(directory, "samples.npz")
        np.save(data_path, examples)
        seconds = harness.run_command(
            "train", f"--dataset={data_path}", f"--workdir={workdir}", *flags
        )
        harness.run_command("sample", f"--ckpt={workdir}", "--num=50000", f"--out={samples_path}")
        return np.load(samples_path)["vectors"], seconds


def benchmark_squares(seeds: list[int], flags: list[str]) -> None:
    """Prints the metrics of ProbGAN's Table 2 for each of `seeds`."""
    harness.print_table_header(
        "Seed",
        "Covered modes",
        "Hit ratio",
        "Inside the square",
        "Hit distance",
        "Cover error",
        "Training time",
    )
    for seed in seeds:
        dataset = make_synthetic_dataset(seed)
        samples, seconds = train_and_sample(dataset.examples, [f"--seed={seed}", *flags])
        metrics = compute_mode_scores(project_onto_modes(samples, **dataset.ground_truth))
        harness.print_table_row(
            seed,
            metrics.covered_modes,
            f"{metrics.hit_ratio:.4f}",
            f"{metrics.inside_share:.1%}",
            f"{metrics.hit_distance:.2f}",
            f"{metrics.cover_error:.2f}",
            f"{seconds:.0f} s",
        )


def benchmark_mixture(mixture: GaussianMixture, seeds: list[int], flags: list[str]) -> None:
    """Prints the coverage of the modes of `mixture` for each of `seeds`.

    A mode's relative frequency is the fraction of samples that hit it, times the number of modes.
    """
    harness.print_table_header(
        "Seed", "Covered modes", "Hits", "Lowest and highest relative frequency", "Training time"
    )
    for seed in seeds:
        random = np.random.default_rng(seed)
        means = random.choice(mixture.centers, _MIXTURE_EXAMPLE_COUNT)
        examples = random.normal(means, mixture.stddev)
        samples, seconds = train_and_sample(examples, [f"--seed={seed}", *flags])
        hit_fractions = compute_hit_fractions(samples, mixture)
        relative_frequencies = hit_fractions * len(mixture.centers)
        harness.print_table_row(
            seed,
            (relative_frequencies > COVERED_RELATIVE_FREQUENCY).sum(),
            f"{hit_fractions.sum():.1%}",
            f"{relative_frequencies.min():.2f}, {relative_frequencies.max():.2f}",
            f"{seconds:.0f} s",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", choices=["squares", *MIXTURES])
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13, 14, 15])
    arguments, train_flags = parser.parse_known_args()
    if arguments.data in MIXTURES:
        benchmark_mixture(MIXTURES[arguments.data], arguments.seeds, train_flags)
    else:
        benchmark_squares(arguments.seeds, train_flags)


if __name__ == "__main__":
    main()
