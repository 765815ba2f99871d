"""The options of a sample evaluation and their defaults, for the API and the command."""

import dataclasses

from probgan_tf.config.choices import FeatureExtractorName
from probgan_tf.config.parsing import parse_count
from probgan_tf.config.schema import STANDARD_SAMPLE_COUNT, parse_setting
from probgan_tf.storage.files import PathLike


@dataclasses.dataclass(frozen=True)
class EvaluationOptions:
    """The keyword arguments of `probgan_tf.score`, which documents them, as parsed values.

    Raises:
        ConfigError: If `num`, `seed` or `features` is invalid.
    """

    num: int = STANDARD_SAMPLE_COUNT
    seed: int = 0
    features: str = FeatureExtractorName.INCEPTION.value
    feature_weights: PathLike = ""
    data_dir: PathLike = ""
    figure: bool = False
    target: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", parse_setting("features", self.features))
        object.__setattr__(self, "seed", parse_setting("seed", self.seed))
        object.__setattr__(self, "num", parse_count(self.num))


DEFAULT_OPTIONS = EvaluationOptions()
