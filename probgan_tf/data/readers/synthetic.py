"""ProbGAN's Eq. 10: ten modes, each uniform on a square in its own plane in 100 dimensions."""

import dataclasses

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.data.dataset import Dataset

_MODE_COUNT = 10
_AMBIENT_SIZE = 100
_INTRINSIC_SIZE = 2
_PARAMETER_STDDEV = 5.0
_TRAINING_EXAMPLE_COUNT = 50_000


@dataclasses.dataclass(frozen=True)
class SyntheticModes:
    """Mode i generates x = A_i (z + b_i) from z ~ U[-1, 1]^2. The fields are checkpoint keys."""

    bases: np.ndarray  # A: [mode, ambient, intrinsic]
    centres: np.ndarray  # b: [mode, intrinsic]

    @classmethod
    def draw_random(cls, random: np.random.Generator) -> SyntheticModes:
        """Returns modes whose parameters are drawn from `random`."""
        bases = random.normal(0, _PARAMETER_STDDEV, (_MODE_COUNT, _AMBIENT_SIZE, _INTRINSIC_SIZE))
        return cls(bases, random.normal(0, _PARAMETER_STDDEV, (_MODE_COUNT, _INTRINSIC_SIZE)))

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Returns `count` float32 examples, each from a uniformly drawn mode."""
        mode_indices = random.integers(len(self.bases), size=count)
        centres = self.centres[mode_indices]
        coordinates = random.uniform(-1, 1, centres.shape) + centres
        # Elementwise, since BLAS rounds differently from one CPU to the next.
        return np.asarray((self.bases[mode_indices] * coordinates[:, None]).sum(-1), np.float32)


def make_synthetic_dataset(data_seed: int) -> Dataset:
    """Returns the training set for `data_seed`, with its modes as the ground truth."""
    random = np.random.default_rng(data_seed)
    modes = SyntheticModes.draw_random(random)
    return Dataset(
        modes.sample(_TRAINING_EXAMPLE_COUNT, random),
        DataKind.VECTORS,
        ground_truth=dataclasses.asdict(modes),
    )
