"""The Fréchet distance, the kernel distance and the Inception score, from features."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import scipy  # it loads each submodule on first use

from probgan_tf.runtime.linalg import clip_eigenvalues, compute_symmetric_power

_MAX_BLOCK_VALUES = 1 << 23
_KERNEL_BLOCK_SIZE = 1024
_INCEPTION_SPLIT_COUNT = 10


class Gaussian:
    """A normal distribution with `mean` [feature] and `covariance` C [feature, feature]."""

    def __init__(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        self.mean, self.covariance = mean, covariance
        self.max_rank = len(mean)

    @staticmethod
    def fit(features: np.ndarray) -> Gaussian:
        """Fits `features` [example, feature] in float64, normalising C by N - 1 as TTUR does."""
        return _FittedGaussian(features)

    @functools.cached_property
    def trace(self) -> float:
        return float(self.covariance.trace())

    @functools.cached_property
    def factor(self) -> np.ndarray:
        """F [max_rank, feature], such that C = F^T F."""
        return self._compute_factor()

    def _compute_factor(self) -> np.ndarray:
        return compute_symmetric_power(self.covariance, 0.5)

    def project_covariance(self, matrix: np.ndarray) -> np.ndarray:
        """Returns M C M^T, where M is `matrix`."""
        return np.asarray(matrix @ self.covariance @ matrix.T)


class _FittedGaussian(Gaussian):
    """Builds the covariance matrix only if it is no larger than the data."""

    def __init__(self, features: np.ndarray) -> None:
        self._features, self.mean = features, features.mean(axis=0, dtype=np.float64)
        self.max_rank = min(features.shape)

    def _iterate_deviations(self) -> Iterator[np.ndarray]:
        """Yields row blocks of D, such that C = D^T D."""
        block_size = max(1, _MAX_BLOCK_VALUES // len(self.mean))
        scale = (len(self._features) - 1) ** -0.5
        for start in range(0, len(self._features), block_size):
            yield (self._features[start : start + block_size] - self.mean) * scale

    @functools.cached_property
    def covariance(self) -> np.ndarray:  # type: ignore[override]
        return np.asarray(sum(block.T @ block for block in self._iterate_deviations()))

    @functools.cached_property
    def trace(self) -> float:
        return float(sum(np.vdot(block, block) for block in self._iterate_deviations()))

    def _compute_factor(self) -> np.ndarray:
        if self.max_rank < len(self.mean):
            return np.concatenate(list(self._iterate_deviations()))
        return super()._compute_factor()

    def project_covariance(self, matrix: np.ndarray) -> np.ndarray:
        if len(matrix) == len(self.mean):
            return super().project_covariance(matrix)
        projections = (block @ matrix.T for block in self._iterate_deviations())
        return np.asarray(sum(block.T @ block for block in projections))


def compute_frechet_distance(reference: Gaussian, samples: Gaussian) -> float:
    """Returns |m1 - m2|^2 + tr(C1 + C2 - 2 (C1 C2)^1/2) for two Gaussians (Heusel et al., 2017).

    With C1 = F^T F, C1 C2 has the nonzero eigenvalues of the symmetric F C2 F^T. These stay real
    for singular covariances, on which `scipy.linalg.sqrtm` fails.
    """
    lower_rank, higher_rank = sorted((reference, samples), key=lambda gaussian: gaussian.max_rank)
    eigenvalues = np.linalg.eigvalsh(higher_rank.project_covariance(lower_rank.factor))
    trace_of_root = np.sqrt(clip_eigenvalues(eigenvalues)).sum()
    mean_term = np.square(reference.mean - samples.mean).sum()
    return max(0.0, float(mean_term + (reference.trace + samples.trace) - 2 * trace_of_root))


def _split_shuffled_indices(count: int, split_count: int, seed: int) -> list[np.ndarray]:
    """The shuffle is needed because examples may be sorted by class or by generator."""
    indices = np.random.default_rng(seed).permutation(count)
    # The reversals put the larger splits last, as in TF-GAN.
    return [split[::-1] for split in np.array_split(indices[::-1], split_count)[::-1]]


def _compute_cubic_kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    linear = x @ y.T / x.shape[1] + 1
    return np.asarray(linear * linear * linear)


def _compute_off_diagonal_mean(gram: np.ndarray) -> float:
    return float(gram.sum() - gram.trace()) / (len(gram) * (len(gram) - 1))


def compute_kernel_distance(reference: np.ndarray, samples: np.ndarray) -> float:
    """Returns the squared MMD between two sets of features (Binkowski et al., 2018).

    The kernel is k(x, y) = (x.y / d + 1)^3. The unbiased estimate is averaged over blocks, and
    clipped at 0 because it can be negative.
    """
    min_count, max_count = sorted((len(reference), len(samples)))
    block_count = min(math.ceil(max_count / _KERNEL_BLOCK_SIZE), min_count // 2)
    estimates = []
    for reference_indices, sample_indices in zip(
        _split_shuffled_indices(len(reference), block_count, seed=0),
        _split_shuffled_indices(len(samples), block_count, seed=1),
        strict=True,
    ):
        x = reference[reference_indices[:_KERNEL_BLOCK_SIZE]].astype(np.float64)
        y = samples[sample_indices[:_KERNEL_BLOCK_SIZE]].astype(np.float64)
        estimates.append(
            _compute_off_diagonal_mean(_compute_cubic_kernel(x, x))
            + _compute_off_diagonal_mean(_compute_cubic_kernel(y, y))
            - 2 * _compute_cubic_kernel(x, y).mean()
        )
    return max(0.0, float(np.mean(estimates)))


def compute_inception_score(
    features: np.ndarray, class_weights: np.ndarray, class_bias: np.ndarray | float = 0.0
) -> tuple[float, float]:
    """Returns the mean and standard deviation over splits of exp E KL(p(y|x) || p(y)).

    Salimans et al., 2016. The logits of p(y|x) are `features` @ `class_weights` + `class_bias`.
    """
    split_count, scores = min(_INCEPTION_SPLIT_COUNT, len(features) // 2), []
    for indices in _split_shuffled_indices(len(features), split_count, seed=0):
        logits = (features[indices] @ class_weights + class_bias).astype(np.float64)
        probabilities = scipy.special.softmax(logits, axis=1)
        divergences = scipy.special.rel_entr(probabilities, probabilities.mean(axis=0)).sum(axis=1)
        scores.append(np.exp(divergences.mean()))
    return float(np.mean(scores)), float(np.std(scores))
