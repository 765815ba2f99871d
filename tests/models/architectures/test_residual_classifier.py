import numpy as np
import pytest
from helpers import StepRunner, make_images


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image_size", "channel_count", "feature_count", "policy", "share_trunk"),
    [(4, 1, 2, "float32", True), (21, 3, 8, "float32", False), (28, 1, 8, "mixed_bfloat16", True)],
)
def test_residual_trunk_trains_with_gradient_penalty(
    image_size, channel_count, feature_count, policy, share_trunk, run_eager_steps
):
    """The penalty needs the second derivative of every layer."""
    runner = StepRunner(
        make_images(size=image_size, channels=channel_count),
        policy=policy,
        num_labels=6,
        objective="wgan",
        width=2,
        share_discriminators=share_trunk,
    )
    assert runner.state.discriminators.trunk.output_shape == (None, feature_count)
    assert np.isfinite(list(run_eager_steps(runner).values())).all()
    assert all(np.isfinite(weight).all() for weight in runner.get_values().values())
