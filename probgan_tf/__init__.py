"""Train and evaluate probabilistic GANs: ProbGAN, Bayesian GAN and their baselines.

Each public name is imported on first use, so importing the package has no side effects.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from probgan_tf.algorithms.keras_optimizer import SGHMC as SGHMC
    from probgan_tf.algorithms.objectives import Objective as Objective
    from probgan_tf.api import load as load
    from probgan_tf.api import score as score
    from probgan_tf.api import train as train
    from probgan_tf.config.parts import Parts as Parts
    from probgan_tf.errors import ProbGANError as ProbGANError
    from probgan_tf.inference.prediction import Predictions as Predictions
    from probgan_tf.inference.sampling import Samples as Samples
    from probgan_tf.run import Run as Run
    from probgan_tf.training.callbacks import EarlyStopping as EarlyStopping
    from probgan_tf.training.callbacks import Progress as Progress

__version__ = "0.6.0"

_DEFINING_MODULES = {
    "train": "api",
    "load": "api",
    "score": "api",
    "Run": "run",
    "Samples": "inference.sampling",
    "Predictions": "inference.prediction",
    "Parts": "config.parts",
    "Objective": "algorithms.objectives",
    "Progress": "training.callbacks",
    "EarlyStopping": "training.callbacks",
    "SGHMC": "algorithms.keras_optimizer",
    "ProbGANError": "errors",
}
__all__ = list(_DEFINING_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
