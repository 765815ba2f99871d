import pytest
from helpers import StepRunner, make_vectors

from probgan_tf.config.choices import DataKind


def test_paper_preset_builds_mlp_of_appendix_b(
    build_generators, build_discriminators, get_kernel_shapes
):
    generators = build_generators(DataKind.VECTORS, (100,), preset="paper")
    discriminators = build_discriminators(DataKind.VECTORS, (100,), preset="paper")
    assert get_kernel_shapes(generators) == [(10, 10, 1000), (10, 1000, 100)]
    assert get_kernel_shapes(discriminators) == [(4, 100, 1000), (4, 1000, 1)]
    assert not generators.non_trainable_weights


@pytest.mark.parametrize("member_count", [1, 7])
def test_mlp_trains_with_any_member_count(member_count, run_eager_steps):
    runner = StepRunner(
        make_vectors(), num_generators=member_count, num_discriminators=member_count
    )
    metrics = run_eager_steps(runner)
    assert metrics[f"spread/generator_{member_count - 1}"] > 0
    assert (metrics["score/disagreement"] > 0) == (member_count > 1)
