import dataclasses

import numpy as np
import pytest
from helpers import ROOT, find_differing_keys, make_dataset, make_images, make_vectors

from probgan_tf.config.choices import DataKind
from probgan_tf.config.presets import resolve_config
from probgan_tf.errors import ConfigError
from probgan_tf.storage.array_groups import select_group
from probgan_tf.training.fine_tuning import find_network_settings, read_source_checkpoint
from probgan_tf.training.state import build_train_state
from probgan_tf.training.weight_transfer import transfer_weights, validate_source_parts

FIXTURES = ROOT / "tests/fixtures"


def read_fixture(name):
    return read_source_checkpoint(str(FIXTURES / name))


def build_new_state(source, class_names=("a", "b", "c"), **settings):
    shape = source.example_shape
    is_images = source.data_kind is DataKind.IMAGES
    examples = make_images(24, *shape[1:], seed=5) if is_images else make_vectors(24, *shape)
    labels = np.arange(24) % len(class_names)
    dataset = make_dataset(examples, labels, class_names=tuple(class_names))
    settings = find_network_settings(source) | {"propagation": 0, "seed": 7} | settings
    state = build_train_state(resolve_config(settings, kind=dataset.kind), dataset)
    state.initialize_from_data(dataset)
    return state


def get_arrays(state):
    return {key: variable.numpy() for key, variable in state.variables.items()}


def list_models(weight_names):
    return {name.partition("/")[0] for name in weight_names}


@pytest.mark.parametrize("fixture", ["format_1/images", "format_2/images"])
def test_state_starts_at_the_averaged_generators_and_the_discriminators(fixture):
    source = read_fixture(fixture)
    state = build_new_state(source, psa_history="reservoir", num_labels=source.config.num_labels)
    transfer_weights(state, source.arrays)
    arrays, averaged = get_arrays(state), source.get_group("ensemble")
    generators = {name: variable.numpy() for name, variable in state.generators.variables.items()}
    assert not find_differing_keys(generators, averaged)
    for name, average in select_group(arrays, "ensemble").items():
        np.testing.assert_array_equal(average, averaged[name])
    for prefix in ("weights/trunk", "fixed/trunk"):
        assert not find_differing_keys(select_group(arrays, prefix), source.get_group(prefix))
    for name, reservoir in select_group(arrays, "prior").items():
        np.testing.assert_array_equal(reservoir[0], arrays[f"weights/{name}"])
    assert arrays["step"] == 0
    assert not any(slot.any() for slot in select_group(arrays, "sampler").values())


def test_correlation_root_is_fitted_to_the_new_data():
    source = read_fixture("format_1/vectors")
    state = build_new_state(source)
    key = "generator/correlate/root"
    expected = state.generators.variables[key].numpy()
    assert transfer_weights(state, source.arrays) == []
    np.testing.assert_array_equal(state.generators.variables[key], expected)
    assert not np.allclose(expected, source.get_group("ensemble")[key])


def test_only_missing_heads_and_the_output_layer_for_other_classes_are_new():
    source = read_fixture("format_1/vectors")
    classifier = build_new_state(source, num_labels=6)
    assert list_models(transfer_weights(classifier, source.arrays)) == {"heads"}
    arrays = get_arrays(classifier) | classifier.labelled.get_arrays()
    arrays |= {f"ensemble/{name}": array for name, array in source.get_group("ensemble").items()}
    assert transfer_weights(build_new_state(source, num_labels=6), arrays) == []
    renamed = build_new_state(source, ("x", "y", "z"), num_labels=6)
    assert list_models(transfer_weights(renamed, arrays)) == {"heads"}
    (new_model,) = list_models(
        transfer_weights(build_new_state(source, method="mgan"), source.arrays)
    )
    assert new_model not in ("generator", "trunk", "heads")


def test_source_with_only_generators_leaves_the_discriminators_new():
    source = read_fixture("format_1/vectors")
    arrays = {key: array for key, array in source.arrays.items() if key.startswith("ensemble/")}
    source = dataclasses.replace(source, arrays=arrays)
    assert "discriminator_width" not in find_network_settings(source)
    assert list_models(transfer_weights(build_new_state(source), arrays)) == {"trunk", "heads"}
    with pytest.raises(ConfigError, match="no discriminators"):
        transfer_weights(build_new_state(source, num_labels=6, labels_only=True), arrays)


def test_other_networks_raise():
    source = read_fixture("format_1/vectors")
    state = build_new_state(source, width=3)
    with pytest.raises(ConfigError, match=r"generator/dense_0/kernel has shape"):
        transfer_weights(state, source.arrays)
    with pytest.raises(ConfigError, match=r"their generator\..*`parts`"):
        validate_source_parts(dataclasses.replace(source, networks={"generator": None}), state)


def test_generators_are_adapted_to_other_conditioning():
    source, name = read_fixture("format_1/vectors"), "generator/dense_0/kernel"
    noise_rows = source.get_group("ensemble")[name]
    noise_size = noise_rows.shape[1]

    def transfer_kernel(arrays, *class_names):
        state = build_new_state(source, class_names or "ab", conditional=bool(class_names))
        assert list_models(transfer_weights(state, arrays)) == {"heads"}
        kernel = state.generators.weights[name].numpy()
        np.testing.assert_array_equal(kernel[:, :noise_size], noise_rows)
        return state, kernel

    state, kernel = transfer_kernel(source.arrays, "a", "b")
    assert not kernel[:, noise_size:].any()
    kernel[:, noise_size:] = [[2], [4]]
    arrays = get_arrays(state) | state.label_arrays | {f"ensemble/{name}": kernel}
    assert transfer_kernel(arrays, "b", "c", "d")[1][0, noise_size:, 0].tolist() == [4, 3, 3]
    assert transfer_kernel(arrays, "b", "c")[1][0, noise_size:, 0].tolist() == [4, 3]
    assert transfer_kernel(arrays, "c", "d")[1][0, noise_size:, 0].tolist() == [2, 4]
    assert transfer_kernel(arrays)[1].shape == noise_rows.shape
