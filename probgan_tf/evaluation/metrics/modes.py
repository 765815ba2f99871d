"""The metrics of ProbGAN's Section 5.1, for data whose modes are known squares on planes."""

import dataclasses
import math

import numpy as np

HIT_THRESHOLD = 40.0  # the paper's eta
_BINS_PER_AXIS = 10
_OUTSIDE_PROBABILITY = 1e-3
_MIN_COVERED_FRACTION = 0.1  # of a mode's expected sample count
_EDGE_TOLERANCE = 1e-5  # keeps float32 data on the edge of a square inside it


@dataclasses.dataclass(frozen=True)
class Projection:
    """Each sample's projection onto the nearest mode's plane.

    Attributes:
        mode: The index of that mode.
        distance: The sample's distance from the plane.
        position: Its coordinates in the plane, in which the mode's square is [-1, 1]^2.
    """

    num_modes: int
    mode: np.ndarray
    distance: np.ndarray
    position: np.ndarray

    @property
    def is_hit(self) -> np.ndarray:
        return self.distance < HIT_THRESHOLD

    @property
    def is_inside(self) -> np.ndarray:
        """Whether each sample is a hit that projects into its mode's square."""
        return np.asarray(self.is_hit & (np.abs(self.position).max(axis=1) <= 1 + _EDGE_TOLERANCE))


@dataclasses.dataclass(frozen=True)
class ModeScores:
    """The field names are the output keys that docs/evaluation.md defines."""

    hit_ratio: float
    hit_distance: float
    cover_error: float  # infinite if a mode is not covered
    cover_error_of_covered: float
    covered_modes: int
    inside_share: float


def project_onto_modes(samples: np.ndarray, bases: np.ndarray, centres: np.ndarray) -> Projection:
    """Projects `samples` onto the planes x = A_i (z + b_i), with `bases` A and `centres` b."""
    coordinates = samples @ np.linalg.pinv(bases).transpose(0, 2, 1)  # [mode, sample, 2]
    distances = np.stack(
        [
            np.linalg.norm(samples - mode_coordinates @ basis.T, axis=1)
            for mode_coordinates, basis in zip(coordinates, bases, strict=True)
        ]
    )
    modes, indices = distances.argmin(axis=0), np.arange(len(samples))
    positions = coordinates[modes, indices] - centres[modes]
    return Projection(len(bases), modes, distances[modes, indices], positions)


def compute_mode_scores(projection: Projection) -> ModeScores:
    """Returns the metrics of `projection`.

    A mode is covered if its square contains at least 10% of its expected sample count.
    """
    is_hit, is_inside, mode_count = projection.is_hit, projection.is_inside, projection.num_modes
    counts = np.bincount(projection.mode[is_inside], minlength=mode_count)
    covered_modes = np.flatnonzero(counts >= _MIN_COVERED_FRACTION * len(is_hit) / mode_count)
    cover_errors = [_compute_cover_error(projection, int(mode)) for mode in covered_modes]
    mean_cover_error = float(np.mean(cover_errors)) if cover_errors else math.inf
    return ModeScores(
        hit_ratio=float(is_hit.mean()),
        hit_distance=float(projection.distance[is_hit].mean()) if is_hit.any() else math.inf,
        cover_error=mean_cover_error if len(covered_modes) == mode_count else math.inf,
        cover_error_of_covered=mean_cover_error,
        covered_modes=len(covered_modes),
        inside_share=float(is_inside.mean()),
    )


def _compute_cover_error(projection: Projection, mode: int) -> float:
    """Returns KL(hits || uniform) in nats, over a histogram of the square and one outside bin.

    The paper gives no estimator. One hit outside the square would make the exact divergence
    infinite, so the uniform reference gives that bin a small probability.
    """
    is_in_mode = projection.mode == mode
    points = projection.position[is_in_mode & projection.is_inside].clip(-1, 1)
    counts, _ = np.histogramdd(points, _BINS_PER_AXIS, [(-1, 1)] * points.shape[1])
    hit_count = np.count_nonzero(is_in_mode & projection.is_hit)
    observed = np.append(counts, hit_count - len(points)) / hit_count
    bin_probability = (1 - _OUTSIDE_PROBABILITY) / counts.size
    expected = np.append(np.full(counts.size, bin_probability), _OUTSIDE_PROBABILITY)
    is_nonzero = observed > 0
    return float(np.sum(observed[is_nonzero] * np.log(observed[is_nonzero] / expected[is_nonzero])))
