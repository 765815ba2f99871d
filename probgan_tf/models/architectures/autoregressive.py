"""The generator for tables, which draws each field of a row given the fields before it.

As in NADE (Uria et al., 2016), one hidden state accumulates the earlier fields. A field's
distribution is a mixture of its options and of Gaussians, so a row has an exact likelihood.
Tensors here are [field, member, feature, row], which vectorises every reduction over the rows.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from probgan_tf.config.components import NOISE_PER_FIELD, FieldSpec, GeneratorConfig
from probgan_tf.models import layers
from probgan_tf.models.architectures.factory import create_generator_factory
from probgan_tf.runtime import rng

_COMPONENT_COUNT = 8  # Gaussians in each continuous field
_INITIAL_MEAN_RANGE = 1.5
_INITIAL_LOG_STDDEV = -0.7
_LOG_STDDEV_LIMITS = (-7.0, 1.0)
_MASKED_LOGIT = -1e4
_INPUT_STDDEV = 0.3
_LATENT_GAIN = 0.1
_STATE_SCALE_FIELDS = 8  # the state is scaled down as it sums more than about this many fields
_MAX_TRIANGLE_SIZE = 128
_DECODER_NAME = "decoder"


class _FieldWeights(NamedTuple):
    """The weights and constants of all fields, or of one."""

    input_kernel: tf.Tensor
    state_scale: tf.Tensor
    state_bias: tf.Tensor
    output_kernel: tf.Tensor
    output_bias: tf.Tensor
    option_scores: tf.Tensor


class _Mixture(NamedTuple):
    """The distribution of a field. Its choices are the options, followed by the Gaussians."""

    log_weights: tf.Tensor
    means: tf.Tensor
    log_stddevs: tf.Tensor


class AutoregressiveDecoder(layers.EnsembleLayer):
    """Maps an initial hidden state and N(0, 1) noise to rows, as `TableTransform` encodes them."""

    def __init__(
        self,
        layout: layers.WeightLayout,
        fields: Sequence[FieldSpec],
        width: int,
        depth: int,
        seed: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(layout, **kwargs)
        option_counts = np.array([len(field.option_frequencies) for field in fields])
        self._field_count, self._option_count = len(fields), int(option_counts.max())
        self._row_size = int(option_counts.sum()) + len(fields)
        # A field is padded to the largest option count, and ends with its score.
        is_option = np.arange(self._option_count + 1) < option_counts[:, None]
        indices = np.arange(is_option.size).reshape(is_option.shape)
        self._packing_indices = np.concatenate([indices[is_option], indices[:, -1]])
        self._padding_indices = np.full(indices.size, self._row_size)
        self._padding_indices[self._packing_indices] = np.arange(self._row_size)
        self._output_offsets, self._option_scores = _build_constants(fields, self._option_count)

        def add_weight(name: str, shape: tuple[int, ...], stddev: float) -> keras.Variable:
            initializer = keras.initializers.RandomNormal(0, stddev, rng.derive_seed(seed, name))
            shape = (self.member_count, *shape)
            return self.add_weight(name=name, shape=shape, initializer=initializer)

        count, output_size = len(fields), self._output_offsets.shape[-2]
        input_shape = (count, width, self._option_count + 1)
        self._input_kernel = add_weight("input_kernel", input_shape, _INPUT_STDDEV)
        self._state_bias = add_weight("state_bias", (count, width, 1), 0.0)
        self._hidden_kernels = [
            add_weight(f"hidden_{level}_kernel", (width, width), 1.0) for level in range(1, depth)
        ]
        self._output_kernel = add_weight("output_kernel", (count, output_size, width), 0.0)
        self._output_bias = add_weight("output_bias", (count, output_size, 1), 0.0)

    def compute_output_shape(self, state_shape: Any, noise_shape: Any) -> layers.KerasShape:
        return state_shape[0], self._row_size

    def _read_weights(self) -> tuple[_FieldWeights, list[tf.Tensor]]:
        """Returns the fields' weights, and the hidden kernels that they share."""
        input_kernel, state_bias, output_kernel, output_bias = (
            tf.transpose(weight, [1, 0, 2, 3])
            for weight in (
                self._input_kernel,
                self._state_bias,
                self._output_kernel,
                self._output_bias,
            )
        )
        scales = (1 + np.arange(self._field_count, dtype=np.float32) / _STATE_SCALE_FIELDS) ** -0.5
        weights = _FieldWeights(
            input_kernel,
            tf.constant(scales[:, None, None, None]),
            state_bias,
            output_kernel * output_kernel.shape[-1] ** -0.5,  # for equal updates at any width
            output_bias + self._output_offsets,
            tf.constant(self._option_scores),
        )
        return weights, [kernel * kernel.shape[-1] ** -0.5 for kernel in self._hidden_kernels]

    def _transpose_rows(self, rows: tf.Tensor) -> tf.Tensor:
        """Maps [member x row, feature] to [member, feature, row]."""
        return tf.transpose(tf.reshape(rows, [self.member_count, -1, rows.shape[-1]]), [0, 2, 1])

    def _split_fields(self, features: tf.Tensor) -> tf.Tensor:
        """Maps [member, field x feature, row] to [field, member, feature, row]."""
        shape = [self.member_count, self._field_count, features.shape[1] // self._field_count, -1]
        return tf.transpose(tf.reshape(features, shape), [1, 0, 2, 3])

    def _compute_mixture(
        self, state: tf.Tensor, weights: _FieldWeights, hidden_kernels: list[tf.Tensor]
    ) -> _Mixture:
        hidden = tf.nn.relu(state * weights.state_scale + weights.state_bias)
        for kernel in hidden_kernels:
            hidden += tf.nn.relu(kernel @ hidden)
        outputs = weights.output_kernel @ hidden + weights.output_bias
        sizes = [self._option_count + _COMPONENT_COUNT, _COMPONENT_COUNT, _COMPONENT_COUNT]
        logits, means, log_stddevs = tf.split(outputs, sizes, -2)
        log_weights = logits - tf.reduce_logsumexp(logits, -2, keepdims=True)
        return _Mixture(log_weights, means, tf.clip_by_value(log_stddevs, *_LOG_STDDEV_LIMITS))

    def _compute_all_mixtures(self, initial_state: tf.Tensor, fields: tf.Tensor) -> _Mixture:
        """Returns each field's distribution given the earlier `fields`, in one parallel pass."""
        weights, hidden_kernels = self._read_weights()
        states = initial_state + _sum_earlier(weights.input_kernel @ fields)
        return self._compute_mixture(states, weights, hidden_kernels)

    def _build_fields(
        self, choices: tf.Tensor, mixture: _Mixture, noise: tf.Tensor, option_scores: tf.Tensor
    ) -> tf.Tensor:
        options, components = tf.split(choices, [self._option_count, _COMPONENT_COUNT], -2)
        draws = mixture.means + tf.exp(mixture.log_stddevs) * noise
        scores = tf.reduce_sum(options * option_scores, -2, keepdims=True) + tf.reduce_sum(
            components * draws, -2, keepdims=True
        )
        return tf.concat([options, scores], -2)

    def _draw_fields(
        self, initial_state: tf.Tensor, quantiles: tf.Tensor, noise: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the one-hot choices and the fields, drawn in sequence and without gradients."""
        choice_count = self._option_count + _COMPONENT_COUNT
        triangle = np.tri(choice_count, dtype=np.float32)[None]
        (all_weights, hidden_kernels), initial_state, quantiles, noise = tf.nest.map_structure(
            tf.stop_gradient, (self._read_weights(), initial_state, quantiles, noise)
        )

        def draw_field(previous: Any, inputs: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            state, (weights, quantile, field_noise) = previous[0], inputs
            mixture = self._compute_mixture(state, weights, hidden_kernels)
            cumulative = tf.matmul(triangle, tf.exp(mixture.log_weights))
            is_passed = cumulative <= quantile * cumulative[:, -1:]
            indices = tf.reduce_sum(tf.cast(is_passed, tf.int32), -2)
            choices = tf.one_hot(indices, choice_count, axis=1)
            field = self._build_fields(choices, mixture, field_noise, weights.option_scores)
            return state + weights.input_kernel @ field, choices, field

        sizes = (choice_count, self._option_count + 1)
        zeros = [tf.tile(tf.zeros_like(initial_state[:, :1]), [1, size, 1]) for size in sizes]
        _, choices, fields = tf.scan(
            draw_field, (all_weights, quantiles, noise), (initial_state, *zeros)
        )
        return tf.stop_gradient(choices), tf.stop_gradient(fields)

    def call(self, state: tf.Tensor, noise: tf.Tensor, training: bool = False) -> tf.Tensor:
        state = self._transpose_rows(state)
        choice_noise, noise = tf.split(self._split_fields(self._transpose_rows(noise)), 2, -2)
        # A quantile of exactly 1 would pass every choice.
        quantiles = (1 - 1e-6) * 0.5 * tf.math.erfc(-choice_noise * 0.5**0.5)
        choices, fields = self._draw_fields(state, quantiles, noise)
        if training:  # the same rows, with straight-through gradients for the choices
            mixture = self._compute_all_mixtures(state, fields)
            probabilities = tf.exp(mixture.log_weights)
            choices += probabilities - tf.stop_gradient(probabilities)
            fields = self._build_fields(choices, mixture, noise, self._option_scores)
        shape = [self._padding_indices.size, self.member_count, -1]
        padded = tf.reshape(tf.transpose(fields, [0, 2, 1, 3]), shape)
        rows = tf.transpose(tf.gather(padded, self._packing_indices), [1, 2, 0])
        return tf.reshape(rows, [-1, self._row_size])

    def compute_log_likelihood(self, state: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """Returns the log density of each of `rows`, given its initial `state`."""
        features = tf.pad(self._transpose_rows(rows), [[0, 0], [0, 1], [0, 0]])
        fields = self._split_fields(tf.gather(features, self._padding_indices, axis=1))
        mixture = self._compute_all_mixtures(self._transpose_rows(state), fields)
        options, scores = tf.split(fields, [self._option_count, 1], -2)
        option_log_weights, component_log_weights = tf.split(
            mixture.log_weights, [self._option_count, _COMPONENT_COUNT], -2
        )
        deviations = (scores - mixture.means) * tf.exp(-mixture.log_stddevs)
        log_densities = -0.5 * (tf.square(deviations) + math.log(math.tau)) - mixture.log_stddevs
        log_probs = tf.where(
            tf.reduce_sum(options, -2) > 0,
            tf.reduce_sum(options * option_log_weights, -2),
            tf.reduce_logsumexp(component_log_weights + log_densities, -2),
        )
        return tf.reshape(tf.reduce_sum(log_probs, 0), [-1])


def _sum_earlier(values: tf.Tensor) -> tf.Tensor:
    """Equals `tf.cumsum(values, exclusive=True)`, which is ten times slower on a CPU."""
    count, flat_values = values.shape[0], tf.reshape(values, [values.shape[0], -1])
    if count <= _MAX_TRIANGLE_SIZE:
        sums = tf.matmul(np.tri(count, k=-1, dtype=np.float32), flat_values)
    else:
        first, second = tf.split(flat_values, [count // 2, count - count // 2])
        sums = tf.concat([_sum_earlier(first), _sum_earlier(second) + tf.reduce_sum(first, 0)], 0)
    return tf.reshape(sums, tf.shape(values))


def _build_constants(
    fields: Sequence[FieldSpec], option_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the output offsets, which start each field at its marginal, and the option scores."""
    logits = np.full((len(fields), option_count + _COMPONENT_COUNT), _MASKED_LOGIT)
    scores = np.zeros((len(fields), option_count))
    for index, (frequencies, option_scores, is_continuous) in enumerate(fields):
        logits[index, : len(frequencies)] = np.log(frequencies)
        scores[index, : len(frequencies)] = option_scores
        if is_continuous:
            logits[index, option_count:] = math.log((1 - sum(frequencies)) / _COMPONENT_COUNT)
    means = np.linspace(-_INITIAL_MEAN_RANGE, _INITIAL_MEAN_RANGE, _COMPONENT_COUNT)
    gaussians = np.append(means, np.full(_COMPONENT_COUNT, _INITIAL_LOG_STDDEV))
    offsets = np.hstack([logits, np.tile(gaussians, (len(fields), 1))])
    return offsets[:, None, :, None].astype(np.float32), scores[:, None, :, None].astype(np.float32)


def build_autoregressive_generator(config: GeneratorConfig, dtype_policy: str) -> keras.Model:
    """Builds all generators, in float32 since bfloat16 cannot resolve a rare option."""
    factory, input_layout, body_layout = create_generator_factory(config, "float32")
    latents, noise_end = factory.inputs, config.latent.noise_size
    noise_start = noise_end - NOISE_PER_FIELD * len(config.fields)
    x = latents[:, :noise_start]
    if config.latent.class_frequencies:
        x = keras.ops.concatenate([x, latents[:, noise_end:]], -1)
    state = factory.apply_affine(
        x, "0", input_layout, config.width, _LATENT_GAIN * noise_start**-0.5
    )
    arguments = (body_layout, config.fields, config.width, config.depth or 1, config.seed)
    decoder = factory.create_layer(AutoregressiveDecoder, _DECODER_NAME, *arguments)
    return factory.build_model(decoder(state, latents[:, noise_start:noise_end]))


def build_likelihood_function(model: keras.Model) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Returns log p(row | latent) of the generators `model`, as a function of latents and rows."""
    decoder = model.get_layer(_DECODER_NAME)
    compute_state = functools.partial(keras.Model(model.input, decoder.input[0]), training=True)
    return lambda latents, rows: decoder.compute_log_likelihood(compute_state(latents), rows)
