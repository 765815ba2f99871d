"""The groups of methods and objectives that ProbGAN's tables compare."""

from collections.abc import Callable, Sequence

import numpy as np

from probgan_tf.config.choices import MethodName, ObjectiveName

OPTIMIZATION_BASED_METHODS = (MethodName.GAN, MethodName.MGAN)
PROBABILISTIC_METHODS = (MethodName.BGAN, MethodName.PROBGAN_GMA, MethodName.PROBGAN_PSA)
BASELINE_METHODS = (MethodName.GAN, MethodName.MGAN, MethodName.BGAN)
MINIMAX_OBJECTIVES = (ObjectiveName.MINIMAX, ObjectiveName.WASSERSTEIN)  # Section 4.2


def compute_minimax_contrast(
    get_errors: Callable[[str, str], np.ndarray], objectives: Sequence[str]
) -> np.ndarray:
    """Returns how much more `bgan` loses to `probgan_psa` under minimax objectives than otherwise.

    `get_errors` maps a method and one of `objectives` to an error for each seed.
    """
    excesses = np.array(
        [get_errors("bgan", name) - get_errors("probgan_psa", name) for name in objectives]
    )
    is_minimax = np.isin(objectives, MINIMAX_OBJECTIVES)
    return np.asarray(excesses[is_minimax].mean(axis=0) - excesses[~is_minimax].mean(axis=0))
