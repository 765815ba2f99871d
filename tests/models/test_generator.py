import pytest
import tensorflow as tf

from probgan_tf.config.choices import DataKind


@pytest.mark.parametrize("kind", [DataKind.IMAGES, DataKind.VECTORS])
@pytest.mark.parametrize("share_body", [True, False])
def test_member_weights_affect_only_that_generator(kind, share_body, build_generators):
    generators = build_generators(kind, share_generators=share_body, depth=2)
    latents = generators.latents.sample(2, [0, 0])
    original = generators(latents, training=False).numpy()
    for weight in generators.sampled_weights.values():
        weight[1].assign(weight[1] + 0.1)
    is_changed = generators(latents, training=False).numpy() != original
    assert is_changed.reshape(3, -1).any(axis=1).tolist() == [False, True, False]


def test_graph_size_is_independent_of_member_count(build_generators):
    def count_operations(member_count):
        generators = build_generators(
            DataKind.IMAGES, num_generators=member_count, share_generators=False
        )
        traced = tf.function(
            lambda: generators(generators.latents.sample(2, [0, 0]), True), autograph=False
        )
        return len(traced.get_concrete_function().graph.get_operations())

    assert count_operations(2) == count_operations(30)
