"""Everything that a training step reads and changes."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from probgan_tf.algorithms.losses.base import LossTerm
from probgan_tf.algorithms.losses.registry import build_loss_terms
from probgan_tf.algorithms.losses.row_likelihood import RowLikelihoodTerm
from probgan_tf.algorithms.methods import METHODS
from probgan_tf.algorithms.objectives import OBJECTIVES
from probgan_tf.algorithms.priors import GeneratorPrior, WeightPrior
from probgan_tf.algorithms.samplers import Sampler, select_sampler_type
from probgan_tf.config.choices import Task
from probgan_tf.config.components import (
    AugmentationConfig,
    BatchConfig,
    LossConfig,
    PriorConfig,
    SamplerConfig,
    ScheduleConfig,
    build_augmentation_config,
    build_discriminator_config,
    build_generator_config,
)
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.schema import Config
from probgan_tf.data.conditioning import Conditioning, build_conditioning, get_class_frequencies
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import LabelledSubset, select_labelled_subset
from probgan_tf.models.discriminator import DiscriminatorEnsemble
from probgan_tf.models.distributions import get_distribution
from probgan_tf.models.fingerprints import compute_fingerprints
from probgan_tf.models.generator import GeneratorEnsemble
from probgan_tf.models.initialization import initialize_from_data
from probgan_tf.models.serialization import serialize_models
from probgan_tf.models.weights import NetworkEnsemble, Variables, copy_to_variable
from probgan_tf.storage.array_groups import STEP_KEY, ArrayGroup, add_prefix
from probgan_tf.training.label_state import LabelState


@dataclasses.dataclass(frozen=True)
class NetworkState:
    """The generators or the discriminators, with their weight prior and their sampler."""

    network: NetworkEnsemble
    weight_prior: WeightPrior
    sampler: Sampler

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """Every variable, by checkpoint key."""
        return (
            add_prefix(ArrayGroup.TRAINABLE_WEIGHTS, self.network.weights)
            | add_prefix(ArrayGroup.NON_TRAINABLE_WEIGHTS, self.network.non_trainable_weights)
            | add_prefix(ArrayGroup.SAMPLER_SLOTS, self.sampler.slots)
        )


@dataclasses.dataclass(frozen=True)
class TrainState:
    """The networks, their samplers and priors, the loss terms and the step counter.

    `build_train_state` creates it. Then call either `initialize_from_data` or `restore_arrays`.
    """

    task: Task
    parts: Parts
    batch_config: BatchConfig
    schedule_config: ScheduleConfig
    augmentation_config: AugmentationConfig
    labelled: LabelledSubset | None
    conditioning: Conditioning | None
    step: tf.Variable
    generators: GeneratorEnsemble
    discriminators: DiscriminatorEnsemble
    generator_state: NetworkState
    discriminator_state: NetworkState
    generator_prior: GeneratorPrior
    loss_terms: tuple[LossTerm, ...]
    ema_weights: Variables  # of the generators; empty with ema_decay=0
    label_state: LabelState | None

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """Every variable, by checkpoint key."""
        variables = {STEP_KEY: self.step}
        if self.label_state:
            variables |= self.label_state.variables
        variables |= self.generator_state.variables | self.discriminator_state.variables
        variables |= add_prefix(ArrayGroup.GENERATOR_PRIOR, self.generator_prior.variables)
        # Sampling uses the moving averages, so one copy in the checkpoint serves both.
        return variables | add_prefix(ArrayGroup.SAMPLING_GENERATORS, self.ema_weights)

    @property
    def sampling_weights(self) -> Variables:
        """The generator variables that users' samples come from."""
        return {**self.generators.variables, **self.ema_weights}

    @property
    def label_arrays(self) -> dict[str, np.ndarray]:
        """The checkpoint arrays that describe the labels, which a resumed run must match."""
        labels = self.labelled or self.conditioning
        return labels.get_arrays() if labels else {}

    @functools.cached_property
    def custom_networks(self) -> dict[str, Any]:
        """The Keras config of each custom network."""
        return serialize_models(self._inference_models)

    @functools.cached_property
    def part_fingerprints(self) -> dict[str, np.ndarray]:
        """The arrays by which a resumed run detects a changed custom part.

        They are first read before step 1, since a callback may later change a part.
        """
        return compute_fingerprints(self.parts, self._inference_models)

    @property
    def _inference_models(self) -> list[keras.Model]:
        return [self.generators.model, self.discriminators.trunk, self.discriminators.heads]

    @property
    def training_labels(self) -> LabelledSubset | None:
        """The part of `labelled` that is not held out for calibration."""
        return self.label_state.training_subset if self.label_state else None

    def get_training_indices(self, dataset: Dataset) -> np.ndarray:
        """Returns the indices of the examples that the discriminators may learn from."""
        if self.labelled and self.task is Task.SUPERVISED:
            return self.labelled.indices
        return np.arange(len(dataset.examples))

    def initialize_from_data(self, dataset: Dataset) -> None:
        """Fits the non-trainable bases, and propagates the labels. Only a new run needs this."""
        initialize_from_data(self.generators.model, dataset)
        initialize_from_data(self.discriminators.trunk, dataset, self.get_training_indices(dataset))
        if self.label_state:
            self.label_state.fit_teacher()

    @property
    def required_variables(self) -> dict[str, tf.Variable]:
        """The variables that every checkpoint has. An earlier release may lack the teacher's."""
        optional = self.label_state.variables if self.label_state else {}
        return {key: variable for key, variable in self.variables.items() if key not in optional}

    def restore_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Assigns the variables from a checkpoint's `arrays`."""
        required = self.required_variables
        for key, variable in self.variables.items():
            if key in arrays or key in required:
                variable.assign(arrays[key])


def build_train_state(
    config: Config, dataset: Dataset, dtype_policy: str = "float32", parts: Parts = NO_PARTS
) -> TrainState:
    """Builds the components of a run on `dataset`. Call it in the strategy's scope.

    Raises:
        ConfigError: If `parts` do not fit the data, or a `custom` setting lacks its part.
    """
    kind, shape, example_count = dataset.kind, dataset.example_shape, len(dataset.examples)
    method = METHODS[config.method]
    objective = OBJECTIVES.get(config.objective) or parts.get_required("objective")
    conditioning = build_conditioning(config, dataset)
    labelled = select_labelled_subset(dataset, config.num_labels, config.seed)
    class_count = len(labelled.classes.names) if labelled else 1
    label_state = LabelState(config, dataset, labelled) if labelled else None
    loss_config = LossConfig.from_config(config)
    loss_terms = build_loss_terms(
        loss_config,
        task=config.task,
        kind=kind,
        method=method,
        objective=objective,
        generator_count=config.num_generators,
        labels=label_state.term_inputs if label_state else None,
    )
    generator_config = build_generator_config(
        config, kind, shape, parts, get_class_frequencies(conditioning), dataset.transform.fields
    )
    generators = GeneratorEnsemble(generator_config, dtype_policy)
    if generator_config.fields and config.task.has_generators and loss_config.likelihood_weight:
        loss_terms += (RowLikelihoodTerm(loss_config, generators, example_count),)
    discriminators = DiscriminatorEnsemble(
        build_discriminator_config(config, kind, shape, parts),
        dtype_policy,
        class_count,
        {name: size for term in loss_terms for name, size in term.auxiliary_heads.items()},
        generators.latents.class_count,
    )
    schedule_config = ScheduleConfig.from_config(config)
    averaged_weights = generators.weights if schedule_config.ema_decay else {}
    return TrainState(
        task=config.task,
        parts=parts,
        batch_config=BatchConfig.from_config(config),
        schedule_config=schedule_config,
        augmentation_config=build_augmentation_config(config, kind, example_count),
        labelled=labelled,
        conditioning=conditioning,
        step=tf.Variable(0, dtype=tf.int64, trainable=False),
        generators=generators,
        discriminators=discriminators,
        generator_state=_build_network_state(config, generators, parts, config.weight_decay),
        discriminator_state=_build_network_state(
            config, discriminators, parts, config.discriminator_weight_decay
        ),
        generator_prior=method.build_generator_prior(
            PriorConfig.from_config(config), generators, discriminators, objective
        ),
        loss_terms=loss_terms,
        ema_weights={name: copy_to_variable(weight) for name, weight in averaged_weights.items()},
        label_state=label_state,
    )


def _build_network_state(
    config: Config, network: NetworkEnsemble, parts: Parts, weight_decay: float
) -> NetworkState:
    method = METHODS[config.method]
    name = method.weight_prior if config.weight_prior == "auto" else config.weight_prior
    distribution = (
        get_distribution("weight_prior", name, parts) if name and name != "flat" else None
    )
    weight_prior = WeightPrior(PriorConfig.from_config(config), network, distribution)
    sampler = select_sampler_type(config.sampler, config.precondition)(
        SamplerConfig.from_config(config, friction=config.friction or 1 - config.beta1),
        network.weights,
        frozenset(network.sampled_weights if method.samples_weights else ()),
        network.member_count,
        network.compute_learning_rate_scales(config.full_rate_inputs),
        weight_prior.bounds,
        dict.fromkeys(network.kernel_names, weight_decay),
    )
    return NetworkState(network, weight_prior, sampler)
