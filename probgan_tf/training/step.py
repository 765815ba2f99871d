"""The one training step, for every method, objective, kind of data and strategy."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from probgan_tf.algorithms import schedules
from probgan_tf.algorithms.augmentation import AugmentationPipeline
from probgan_tf.algorithms.losses.base import AdversarialInputs, LabelledInputs, TermValue
from probgan_tf.data.batching import Batch
from probgan_tf.models.architectures.custom import find_custom_models
from probgan_tf.models.batch_norm import find_batch_norm_layers
from probgan_tf.models.discriminator import DiscriminatorOutput
from probgan_tf.models.generator import flatten_member_axis
from probgan_tf.runtime import distribute, rng
from probgan_tf.runtime.replica_passes import run_local, run_with_all_reduce
from probgan_tf.runtime.rng_streams import RngStream
from probgan_tf.training.spread import compute_spread_metrics, compute_spread_statistics
from probgan_tf.training.state import NetworkState, TrainState

type Metrics = dict[str, tf.Tensor]

_log = logging.getLogger(__name__)


class CompiledStep:
    """One traced step of `state` under `strategy`, for batches shaped like `example_batch`.

    With `use_xla`, a single replica's step is one XLA program. Several replicas run XLA programs
    between the updates' all-reduces, unless a pass needs other replicas' examples.

    Attributes:
        metric_names: The names of the entries of the vector that a call returns.
    """

    def __init__(
        self,
        state: TrainState,
        strategy: tf.distribute.Strategy,
        example_batch: Batch,
        use_xla: bool = False,
    ) -> None:
        self.metric_names: list[str] = []
        self._state, self._strategy = state, strategy
        self._specs = [tf.TensorSpec(part.shape, part.dtype) for part in example_batch.get_arrays()]
        run_replica = build_replica_step(state, self.metric_names)
        if strategy.num_replicas_in_sync > 1:
            self._function = (use_xla and self._trace_compiled_passes()) or self._trace_step(
                run_replica
            )
            return
        if use_xla:
            run_replica = tf.function(run_replica, jit_compile=True, autograph=False)
        self._function = self._trace_step(run_replica)

    def _trace_step(self, run_replica: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        @tf.function(autograph=False)
        def run_step(*tensors: tf.Tensor) -> tf.Tensor:
            metrics = self._strategy.run(run_replica, args=tensors)
            return self._strategy.experimental_local_results(metrics)[0]  # the replicas agree

        return run_step.get_concrete_function(*self._specs)  # type: ignore[no-any-return]

    def _trace_compiled_passes(self) -> Callable[..., tf.Tensor] | None:
        """Returns None if compiling each replica's passes would change the update."""
        generators, discriminators = self._state.generators, self._state.discriminators
        custom_generators = find_custom_models(generators.models)
        if find_batch_norm_layers([*generators.models, *discriminators.models]):
            reason = "batch norm synchronises the replicas"
        elif any(built.model.non_trainable_variables for built in custom_generators):
            reason = "a repeated forward pass would change the custom generator's state"
        else:
            try:
                function = self._trace_step(
                    build_replica_step(self._state, self.metric_names, compile_passes=True)
                )
            except distribute.CollectiveInXlaError:
                reason = "a layer or a loss term synchronises the replicas"
            else:
                _log.info("XLA compiles each replica's passes, with one all-reduce per update.")
                return function
        _log.info("The step runs without XLA, because %s. One GPU would use XLA.", reason)
        return None

    def __call__(self, batch: Batch) -> tf.Tensor:
        """Takes one step. Its metrics are one vector, which needs one transfer to the host."""
        return self._function(*map(tf.constant, batch.get_arrays()))


def build_replica_step(
    state: TrainState, metric_names: list[str], compile_passes: bool = False
) -> Callable[..., tf.Tensor]:
    """Returns one replica's step, from `Batch.get_arrays` to a vector of metrics.

    Running or tracing it fills `metric_names`. `compile_passes` is for several replicas: XLA then
    compiles the parts between the all-reduces.
    """

    @tf.autograph.experimental.do_not_convert
    def run_replica(*tensors: tf.Tensor) -> tf.Tensor:
        metrics = _ReplicaStep(state, Batch(*tensors), compile_passes).run_updates()
        metric_names[:] = sorted(metrics, key=lambda name: not name.startswith("loss/"))
        return tf.stack([metrics[name] for name in metric_names])

    return run_replica  # type: ignore[no-any-return]


@dataclasses.dataclass(frozen=True)
class _Fakes:
    """One replica's generated batch."""

    tape: tf.GradientTape  # which recorded `examples`
    samples: tf.Tensor  # before augmentation
    examples: tf.Tensor  # augmented, as [generator, batch, ...]
    labels: tf.Tensor | None  # [generator x batch]; None in an unconditional run


class _PassResult(NamedTuple):
    """What the replicas average after one forward and backward pass."""

    gradients: list[tf.Tensor]
    metrics: Metrics
    spread_statistics: list[tf.Tensor]  # empty for the discriminators


# A pass also returns tensors that stay on its replica, by name.
type _Pass = Callable[[], tuple[_PassResult, dict[str, Any]]]


class _ReplicaStep:
    """ProbGAN's Algorithm 1: L updates of the discriminators, then L of the generators.

    Every replica draws the randomness of the global batch and works on its own shard, so the
    update does not depend on the number of replicas.
    """

    def __init__(self, state: TrainState, batch: Batch, compile_passes: bool) -> None:
        self._compile_passes = compile_passes
        self._latest_fakes: _Fakes | None = None
        self._state, self._batch, self._terms = state, batch, state.loss_terms
        self._seed, self._inner_steps = state.batch_config.seed, state.batch_config.inner_steps
        self._step = step = state.step.read_value()
        self._learning_rate = schedules.compute_learning_rate(state.schedule_config, step)
        noise_stddev = schedules.compute_instance_noise_stddev(state.schedule_config, step)
        self._augmentation = AugmentationPipeline(state.augmentation_config, step, noise_stddev)
        self._metrics = {"learning_rate": self._learning_rate}

    def run_updates(self) -> Metrics:
        """Takes the step, and returns the metrics of each network's last update."""
        state, inner_steps = self._state, range(self._inner_steps)
        compute = self._compute_supervised_pass
        if state.task.has_generators:
            compute = self._compute_discriminator_pass
        for inner_step in inner_steps:
            real_fields = self._run_update(
                RngStream.DISCRIMINATOR,
                state.discriminator_state,
                inner_step,
                functools.partial(compute, inner_step),
            )
        if state.task.has_generators:
            for inner_step in inner_steps:
                self._run_update(
                    RngStream.GENERATOR,
                    state.generator_state,
                    inner_step,
                    functools.partial(self._compute_generator_pass, inner_step, real_fields),
                    state.schedule_config.generator_learning_rate_multiplier,
                )
            run_local(self._update_averages_and_prior, self._compile_passes)
        state.step.assign_add(1)
        return self._metrics

    def _run_update(
        self,
        network_stream: RngStream,
        network_state: NetworkState,
        inner_step: int,
        compute_pass: _Pass,
        learning_rate_multiplier: float = 1.0,
    ) -> dict[str, Any]:
        """Applies the mean gradients of `compute_pass`, and returns its local tensors."""

        def apply_gradients(result: _PassResult) -> Metrics:
            # The noise is added after the all-reduce, from a shared seed, so replicas stay equal.
            stream = (RngStream.GRADIENT_NOISE, network_stream, inner_step)
            noise_ratio = network_state.sampler.apply_gradients(
                dict(zip(network_state.network.weights, result.gradients, strict=True)),
                rng.derive_step_seed(self._seed, self._step, *stream),
                self._learning_rate * learning_rate_multiplier,
                tf.cast(self._step * self._inner_steps + inner_step + 1, tf.float32),
            )
            metrics = result.metrics | {f"noise_to_gradient/{network_stream}": noise_ratio}
            if result.spread_statistics:
                metrics |= compute_spread_metrics(result.spread_statistics)
            return metrics

        metrics, local = run_with_all_reduce(compute_pass, apply_gradients, self._compile_passes)
        self._metrics |= metrics
        return local

    def _update_averages_and_prior(self) -> None:
        update_rate = schedules.compute_ema_update_rate(self._state.schedule_config, self._step)
        for name, average in self._state.ema_weights.items():
            average.assign_add(update_rate * (self._state.generators.weights[name] - average))
        self._state.generator_prior.update_state(self._step)

    def _generate_fakes(self, draw_index: int) -> _Fakes:
        generators, count = self._state.generators, self._state.batch_config.fakes_per_generator
        seed = rng.derive_step_seed(self._seed, self._step, RngStream.LATENTS, draw_index)
        labels = generators.latents.sample_labels(count, seed)
        latents = generators.latents.sample(count, seed, labels)
        if labels is not None:
            labels = flatten_member_axis(distribute.get_local_shard(labels, axis=1))
        with _create_tape(self._state.generator_state) as tape:
            samples = generators(distribute.get_local_shard(latents, axis=1), training=True)
            fakes = self._augmentation.augment_fake(samples, draw_index)
        return _Fakes(tape, samples, fakes, labels)

    def _get_labelled_examples(self, inner_step: int) -> tf.Tensor:
        examples = distribute.get_local_shard(self._batch.labelled_examples[inner_step])
        return self._augmentation.augment_labelled(examples, inner_step)

    def _compute_label_terms(
        self, inner_step: int, output: DiscriminatorOutput
    ) -> list[TermValue | None]:
        inputs = LabelledInputs(output, distribute.get_local_shard(self._batch.labels[inner_step]))
        return [term.compute_for_labels(inputs) for term in self._terms]

    def _compute_supervised_pass(self, inner_step: int) -> tuple[_PassResult, dict[str, Any]]:
        network_state = self._state.discriminator_state
        examples = self._get_labelled_examples(inner_step)
        with _create_tape(network_state) as tape:
            values = self._compute_label_terms(inner_step, self._state.discriminators(examples))
            values.append(TermValue(network_state.weight_prior.compute_log_prob()))
            loss, metrics = _sum_terms(values)
        return _PassResult(_compute_gradients(tape, loss, network_state), metrics, []), {}

    def _compute_discriminator_pass(self, inner_step: int) -> tuple[_PassResult, dict[str, Any]]:
        """The local tensors are the fields of the discriminators' output for the real examples."""
        network_state, discriminators = self._state.discriminator_state, self._state.discriminators
        fakes = self._generate_fakes(inner_step)
        if not self._compile_passes:  # a tape cannot leave its XLA program
            self._latest_fakes = fakes
        clean_examples = distribute.get_local_shard(self._batch.examples[inner_step])
        examples, real_labels = self._augmentation.augment_real(clean_examples, inner_step), None
        if has_labels := self._state.task.has_labels:
            examples = tf.concat([examples, self._get_labelled_examples(inner_step)], 0)
        if self._state.conditioning:
            real_labels = distribute.get_local_shard(self._batch.labels[inner_step])
        with _create_tape(network_state) as tape:
            real, fake = discriminators.apply_to_real_and_fake(
                examples, flatten_member_axis(fakes.examples), real_labels, fakes.labels
            )
            values: list[TermValue | None] = [
                TermValue(network_state.weight_prior.compute_log_prob())
            ]
            if has_labels:
                real, labelled = real.split_batch(clean_examples.shape[0])
                values += self._compute_label_terms(inner_step, labelled)
            inputs = self._build_inputs(inner_step, inner_step, fakes, real, fake)
            values += [term.compute_for_discriminators(inputs) for term in self._terms]
            loss, metrics = _sum_terms(values)
        return _PassResult(_compute_gradients(tape, loss, network_state), metrics, []), vars(real)

    def _compute_generator_pass(
        self, inner_step: int, real_fields: dict[str, Any]
    ) -> tuple[_PassResult, dict[str, Any]]:
        """`real_fields` are the local tensors of the last discriminator pass."""
        state, network_state = self._state, self._state.generator_state
        last_index = self._inner_steps - 1
        if inner_step:
            fakes = self._generate_fakes(self._inner_steps + inner_step)
        else:  # the generators are still unchanged, so they train on the last batch of fakes
            fakes = self._latest_fakes or self._generate_fakes(last_index)
        with fakes.tape as tape:
            fake = state.discriminators(flatten_member_axis(fakes.examples), labels=fakes.labels)
            real = DiscriminatorOutput(**real_fields)
            inputs = self._build_inputs(inner_step, last_index, fakes, real, fake)
            values = [term.compute_for_generators(inputs) for term in self._terms]
            log_prior = network_state.weight_prior.compute_log_prob()
            log_prior += state.generator_prior.compute_log_prob(fake, self._step)
            values.append(TermValue(log_prior, {"loss/generator_prior": -log_prior}))
            loss, metrics = _sum_terms(values)
        gradients = _compute_gradients(tape, loss, network_state)
        return _PassResult(gradients, metrics, compute_spread_statistics(fakes.samples)), {}

    def _build_inputs(
        self,
        inner_step: int,
        batch_index: int,
        fakes: _Fakes,
        real: DiscriminatorOutput,
        fake: DiscriminatorOutput,
    ) -> AdversarialInputs:
        """`batch_index` is the inner step whose real examples `real` was computed from."""
        return AdversarialInputs(
            discriminators=self._state.discriminators,
            run_seed=self._seed,
            step=self._step,
            inner_step=inner_step,
            global_batch=Batch(*(array[batch_index] for array in self._batch.get_arrays())),
            fake_examples=fakes.examples,
            real=real,
            fake=fake,
        )


def _sum_terms(values: Iterable[TermValue | None]) -> tuple[tf.Tensor, Metrics]:
    """Returns the loss, which is the negated sum of the objectives, and the summed metrics."""
    objective, metrics = tf.constant(0.0), dict[str, tf.Tensor]()
    for value in filter(None, values):
        objective += value.objective
        for name, metric in value.metrics.items():
            metrics[name] = metrics[name] + metric if name in metrics else metric
    return -objective, metrics


def _compute_gradients(
    tape: tf.GradientTape, loss: tf.Tensor, network_state: NetworkState
) -> list[tf.Tensor]:
    return list(tape.gradient(loss, list(network_state.network.weights.values())))


def _create_tape(network_state: NetworkState) -> tf.GradientTape:
    """Returns a tape that watches one network, so that no gradient is computed for the other."""
    tape = tf.GradientTape(watch_accessed_variables=False)
    with tape:
        tape.watch(list(network_state.network.weights.values()))
    return tape
