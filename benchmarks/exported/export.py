"""Exports the run that bin/train would start on one GPU. Needs TensorFlow, but no GPU.

python -m benchmarks.exported.export DIRECTORY dataset=train.npz width=32 ...
"""

import argparse
import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
import tensorflow.experimental.numpy as tnp

from benchmarks.exported.exported_run import (
    SNAPSHOT_PREFIX,
    STEPS_PER_CALL,
    ExportedRun,
    Program,
    ProgramName,
    compute_checksum,
)
from benchmarks.flops import count_flops_per_step
from probgan_tf.config.choices import DataKind, Task
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.models.weights import Variables
from probgan_tf.runtime import hardware
from probgan_tf.storage.array_groups import add_prefix
from probgan_tf.training.setup import collect_overrides, resolve_config_and_dataset
from probgan_tf.training.state import TrainState, build_train_state
from probgan_tf.training.step import build_replica_step

# Each program's function, with example arguments to trace it on.
type Functions = Mapping[ProgramName, tuple[Callable[..., tf.Tensor], tuple[tf.Tensor, ...]]]


def _build_training_functions(
    config: Config, state: TrainState, dataset: Dataset, metric_names: list[str]
) -> Functions:
    """Returns the function that takes `STEPS_PER_CALL` steps. Tracing it fills `metric_names`."""
    run_replica = build_replica_step(state, metric_names)

    def train(images: tf.Tensor, labels: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        def run_step(step_indices: tf.Tensor) -> tf.Tensor:
            batch = [dataset.transform.transform(tf.gather(images, step_indices), tnp)]
            if config.conditional:
                batch.append(tf.gather(labels, step_indices))
            return run_replica(*batch)

        metrics = tf.map_fn(run_step, indices, parallel_iterations=1, fn_output_signature="float32")
        return tf.reduce_mean(metrics, 0)

    arguments = (
        tf.zeros(dataset.examples.shape, tf.uint8),
        tf.zeros(len(dataset.examples), tf.int32),
        tf.zeros([STEPS_PER_CALL, config.inner_steps, config.batch_size], tf.int32),
    )
    return {ProgramName.TRAIN: (train, arguments)}


def _build_sampling_functions(
    config: Config, state: TrainState, dataset: Dataset
) -> tuple[Functions, Variables]:
    """Returns the sampling functions, and their network's variables."""
    generator = SampleGenerator(config, dataset.transform, conditioning=state.conditioning)

    def load_weights() -> tf.Tensor:
        generator.load_training_weights(state.sampling_weights)
        return tf.constant(0)  # every program has one result

    def sample(seed: tf.Tensor, batch_index: tf.Tensor, class_index: tf.Tensor) -> tf.Tensor:
        classes = tf.fill([generator.batch_size], class_index) if config.conditional else None
        outputs = generator.draw_batch(seed, batch_index, classes)
        return dataset.transform.inverse_transform(outputs, tnp)

    functions: Functions = {
        ProgramName.LOAD_WEIGHTS: (load_weights, ()),
        ProgramName.SAMPLE: (sample, (tf.constant(0),) * 3),
    }
    return functions, generator.latest.variables


def _compile_programs(
    functions: Functions, variables: Variables
) -> tuple[dict[str, Program], dict[str, np.ndarray]]:
    """Returns the programs, and the values of `variables` and of any captured constants."""
    names_by_handle = {id(variable.handle): name for name, variable in variables.items()}
    initial_values = {name: np.asarray(variable) for name, variable in variables.items()}
    programs: dict[str, Program] = {}
    for program_name, (function, arguments) in functions.items():
        compiled = tf.function(function, jit_compile=True, autograph=False)
        input_names = []
        for index, tensor in enumerate(compiled.get_concrete_function(*arguments).captured_inputs):
            name = names_by_handle.get(id(tensor), f"{program_name}/{index}")
            input_names.append(name)
            if name not in initial_values:
                initial_values[name] = tensor.numpy()
        get_compiler_ir = compiled.experimental_get_compiler_ir(*arguments)
        # Only the HLO's header records which input each updated variable aliases.
        hlo_header = get_compiler_ir("hlo").partition("\n")[0]
        aliased_indices = map(int, re.findall(r"\{\d+\}: \((\d+), ", hlo_header))
        programs[program_name] = Program(
            stablehlo=get_compiler_ir("stablehlo"),
            argument_shapes=[list(argument.shape) for argument in arguments],
            input_variables=input_names,
            output_variables=[input_names[index - len(arguments)] for index in aliased_indices],
        )
    return programs, initial_values


def export_run(config: Config, dataset: Dataset) -> ExportedRun:
    """Compiles a new run on `dataset`. `precision="auto"` selects bfloat16, as on a recent GPU."""
    if config.task is not Task.GENERATIVE or dataset.kind is not DataKind.IMAGES:
        raise SystemExit("Only runs on images without num_labels can be exported.")
    if config.latent_prior == "reversal" or config.init_from:
        raise SystemExit("latent_prior=reversal and init_from act outside the step. Omit them.")
    if config.steps % STEPS_PER_CALL or config.checkpoint_every % STEPS_PER_CALL:
        raise SystemExit(f"steps and checkpoint_every must be multiples of {STEPS_PER_CALL}.")
    precision = "bfloat16" if config.precision == "auto" else config.precision
    with mock.patch.object(hardware, "has_gpu", lambda: True):  # selects the GPU's kernels
        state = build_train_state(config, dataset, hardware.ComputeConfig(precision).dtype_policy)
        state.initialize_from_data(dataset)
        metric_names: list[str] = []
        sampling_functions, sampling_variables = _build_sampling_functions(config, state, dataset)
        programs, initial_values = _compile_programs(
            {
                **_build_training_functions(config, state, dataset, metric_names),
                **sampling_functions,
            },
            state.variables | add_prefix(SNAPSHOT_PREFIX, sampling_variables),
        )
    return ExportedRun(
        settings=dataclasses.asdict(config),
        data_checksum=compute_checksum(dataset.examples),
        metric_names=metric_names,
        flops_per_step=count_flops_per_step(config, state),
        programs=programs,
        initial_values=initial_values,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the output directory")
    parser.add_argument("settings", nargs="+", help="flags of bin/train, as name=value")
    arguments = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in arguments.settings)
    overrides = collect_overrides(settings.pop("config", None), settings)
    export_run(*resolve_config_and_dataset(overrides)).write_archive(arguments.directory)


if __name__ == "__main__":
    main()
