"""Holds an exported run's variables on a JAX device, and runs its programs on them."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from benchmarks.exported.exported_run import ExportedRun

jax.config.update("jax_enable_x64", True)  # the step counter is int64


class JaxRuntime:
    """Compiles the programs of `run` for `device`, which defaults to JAX's first."""

    def __init__(self, run: ExportedRun, device: Any = None) -> None:
        self.device, self._programs = device or jax.devices()[0], run.programs
        with ThreadPoolExecutor() as pool:
            executables = pool.map(
                lambda program: self.device.client.compile_and_load(
                    program.stablehlo, [self.device]
                ),
                run.programs.values(),
            )
        self._executables = dict(zip(run.programs, executables, strict=True))
        self.variables = jax.device_put(dict(run.initial_values), self.device)

    def run_program(self, name: str, *arguments: np.ndarray | jax.Array) -> jax.Array:
        """Runs the program `name` asynchronously, updates its variables, and returns its result."""
        program = self._programs[name]
        variables = [self.variables[variable] for variable in program.input_variables]
        inputs = [*jax.device_put(arguments, self.device), *variables]
        result, *updated_values = self._executables[name].execute(inputs)
        self.variables.update(zip(program.output_variables, updated_values, strict=True))
        return result
