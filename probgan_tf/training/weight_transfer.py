"""Starts a new run's networks from the weights in another run's checkpoint."""

from collections.abc import Mapping

import numpy as np

from probgan_tf.errors import ConfigError
from probgan_tf.models import layers
from probgan_tf.models.fingerprints import find_changed_parts
from probgan_tf.models.serialization import is_same_architecture
from probgan_tf.models.weights import Variables, get_named_variables
from probgan_tf.storage.array_groups import CLASS_FREQUENCIES_KEY, ArrayGroup, select_group
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.generators_file import GENERATOR_PART_NAMES
from probgan_tf.training.state import TrainState

type Arrays = Mapping[str, np.ndarray]

_DISCRIMINATOR_PARTS = ("discriminator", "shared_discriminator")


def transfer_weights(state: TrainState, arrays: Arrays) -> list[str]:
    """Copies the networks in a checkpoint's `arrays` to `state`, after `initialize_from_data`.

    The generators take the source's averaged weights. The moving average and the prior's history
    restart from the copied weights. The step and the samplers' slots stay 0, since the gradient
    moments belong to the source's data, and Adam's bias correction assumes zeros at step 0.

    Returns:
        The names of the trainable weights that keep their initial values.

    Raises:
        ConfigError: If `arrays` hold other networks, or none that `state` trains.
    """
    generators, discriminators = state.generators, state.discriminators
    trained_names = list(discriminators.weights)
    copied_names: set[str] = set()
    if state.task.has_generators:
        trained_names += generators.weights
        if stored := select_group(arrays, ArrayGroup.SAMPLING_GENERATORS):
            stored |= _adapt_latent_kernels(state, stored, _get_class_names(arrays))
            copied_names |= _copy_arrays(stored, _select_generator_variables(state))
    if stored := select_group(arrays, ArrayGroup.TRAINABLE_WEIGHTS):
        stored |= select_group(arrays, ArrayGroup.NON_TRAINABLE_WEIGHTS)
        copied_names |= _copy_arrays(stored, _select_discriminator_variables(state, arrays))
    if not copied_names:
        raise ConfigError(
            "`init_from` holds no discriminators, and `labels_only` trains nothing else. Give a "
            "run directory as `init_from`."
        )
    for name, average in state.ema_weights.items():
        average.assign(generators.weights[name])
    state.generator_prior.reset_state()
    return [name for name in trained_names if name not in copied_names]


def validate_source_parts(source: Checkpoint, state: TrainState) -> None:
    """Raises ConfigError unless `state` has the custom parts of the networks in `source`."""
    names: list[str] = []
    if source.get_group(ArrayGroup.SAMPLING_GENERATORS):
        names += GENERATOR_PART_NAMES
    if source.get_group(ArrayGroup.TRAINABLE_WEIGHTS):
        names += _DISCRIMINATOR_PARTS
    stored, current = source.networks, state.custom_networks
    fingerprints = source.get_group(ArrayGroup.PART_FINGERPRINTS)
    changed_names = find_changed_parts(fingerprints, state.part_fingerprints)
    if differing_names := [
        name
        for name in names
        if name in changed_names
        or (name in stored) != (name in current)
        or not is_same_architecture(stored.get(name), current.get(name))
    ]:
        raise ConfigError(
            f"This run and `init_from` differ in their {', '.join(differing_names)}. Give "
            "probgan_tf.train the `parts` that `init_from` was trained with, and as many classes."
        )


def _get_class_names(arrays: Arrays) -> list[str]:
    return list(select_group(arrays, ArrayGroup.CLASSES).get("names", ()))


def _adapt_latent_kernels(state: TrainState, stored: Arrays, stored_classes: list[str]) -> Arrays:
    """Returns the kernels that read another class code, with this run's class rows.

    A class keeps the row of its name. Any other starts at the mean of the stored rows, or at 0.
    """
    noise_size, kernels = state.generators.latents.noise_size, {}
    class_names = _get_class_names(state.label_arrays) if state.conditioning else []
    # Without a common name, an equal number of classes is matched by index.
    has_common_class = not set(class_names).isdisjoint(stored_classes)
    for name, weight in state.generators.weights.items():
        kernel, layer = stored.get(name), state.generators.linear_layers.get(name)
        if kernel is None or kernel.ndim != 3:
            continue
        reads_latents = layer is not None and layer.input is state.generators.model.input
        if kernel.shape == weight.shape and not (has_common_class and reads_latents):
            continue
        noise_rows, class_rows = np.split(kernel, [noise_size], axis=1)
        # A classifier has classes too, but its generators have no rows for them.
        row_by_class = dict(zip(stored_classes, np.unstack(class_rows, axis=1), strict=False))
        mean_row = class_rows.sum(1) / max(1, len(row_by_class))
        rows = [row_by_class.get(class_name, mean_row)[:, None] for class_name in class_names]
        if len(row_by_class) == class_rows.shape[1]:
            kernels[name] = np.concatenate([noise_rows, *rows], axis=1)
    return kernels


def _select_generator_variables(state: TrainState) -> Variables:
    """Omits the correlation root, which is fitted to the new data as the standardisation is.

    The source's root would impose its constant and linearly dependent columns on every sample.
    """
    model = state.generators.model
    roots = (layer.root for layer in model.layers if isinstance(layer, layers.CorrelationTransform))
    root_names = get_named_variables(model, roots)
    variables = state.generators.variables
    return {name: variable for name, variable in variables.items() if name not in root_names}


def _select_discriminator_variables(state: TrainState, arrays: Arrays) -> Variables:
    """Omits the auxiliary heads that `arrays` lack, and the output layer for other classes."""
    discriminators = state.discriminators
    variables = discriminators.variables
    stored = select_group(arrays, ArrayGroup.TRAINABLE_WEIGHTS)
    omitted_names: set[str] = set()
    for head in set(discriminators.models) - {discriminators.trunk, discriminators.heads}:
        if stored.keys().isdisjoint(names := get_named_variables(head, head.weights)):
            omitted_names.update(names)
    is_same_task = (CLASS_FREQUENCIES_KEY in arrays) == bool(state.conditioning)
    if not is_same_task or _get_class_names(arrays) != _get_class_names(state.label_arrays):
        # A custom head has hidden layers too, which do not depend on the classes.
        logit_count = discriminators.heads.output_shape[-1]
        head_weights = discriminators.head_weights.items()
        omitted_names.update(
            name for name, weight in head_weights if weight.shape[-1] == logit_count
        )
    return {name: variable for name, variable in variables.items() if name not in omitted_names}


def _copy_arrays(arrays: Arrays, variables: Variables) -> set[str]:
    """Assigns each of `variables` from the array of its name, and returns the names."""
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != variable.shape:
            found = f"shape {arrays[name].shape}" if name in arrays else "no such weight"
            raise ConfigError(
                f"This run's {name} has shape {variable.shape}, but `init_from` has {found}. "
                "Use the network settings and the `parts` that `init_from` was trained with."
            )
        variable.assign(arrays[name])
    return set(variables)
