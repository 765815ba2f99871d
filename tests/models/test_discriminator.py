import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from probgan_tf.config.choices import DataKind
from probgan_tf.models.discriminator import DiscriminatorOutput


def make_batch(discriminators, batch_size):
    shape = [batch_size, *discriminators.trunk.input_shape[1:]]
    return tf.random.stateless_normal(shape, [0, batch_size]) + batch_size


def test_logits_equal_softmax_with_extra_fake_class():
    class_logits = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    all_logits = np.concatenate([class_logits, np.full((2, 5, 1), np.log(3))], axis=-1)
    expected = 1 - special.softmax(all_logits, axis=-1)[..., -1]
    logits = DiscriminatorOutput(None, None, class_logits).logits
    np.testing.assert_allclose(special.expit(logits), expected, rtol=1e-5)


@pytest.mark.parametrize("kind", DataKind)
@pytest.mark.parametrize("share_trunk", [True, False])
def test_member_logits_depend_only_on_own_and_shared_weights(
    kind, share_trunk, build_discriminators
):
    discriminators = build_discriminators(kind, share_discriminators=share_trunk, depth=2)
    with tf.GradientTape() as tape:
        value = tf.reduce_sum(discriminators(make_batch(discriminators, 4)).logits[2] ** 2)
    for name, gradient in tape.gradient(value, dict(discriminators.weights)).items():
        is_head = name in discriminators.head_weights
        # The heads on a shared trunk are the columns of one layer.
        by_member = np.moveaxis(gradient, -1 if share_trunk and is_head else 0, 0)
        has_gradient = by_member.reshape(len(by_member), -1).any(axis=1).tolist()
        expected = [True] if share_trunk and not is_head else [False, False, True, False]
        assert has_gradient == expected, name


@pytest.mark.parametrize("kind", DataKind)
def test_forward_separately_keeps_batches_independent(kind, build_discriminators):
    discriminators = build_discriminators(kind)
    batches = make_batch(discriminators, 4), make_batch(discriminators, 8)
    for batch, output in zip(batches, discriminators.apply_to_real_and_fake(*batches), strict=True):
        np.testing.assert_allclose(output.logits, discriminators(batch).logits, atol=1e-5)
