import numpy as np
import pytest

from probgan_tf.errors import ConfigError
from probgan_tf.evaluation.options import EvaluationOptions


def test_options_keep_parsed_values():
    options = EvaluationOptions(num=np.int64(5), seed="3", features=" dinov2 ")
    assert (options.num, options.seed, options.features) == (5, 3, "dinov2")
    assert type(options.num) is int  # JSON cannot serialise a NumPy integer


@pytest.mark.parametrize(("name", "value"), [("num", 0), ("seed", -1), ("features", "dino")])
def test_options_reject_invalid_value(name, value):
    with pytest.raises(ConfigError, match=f"{name}.*{value}"):
        EvaluationOptions(**{name: value})
