"""A stand-in for an accelerator's runtime, on the CPU. The variable ACCELERATOR describes it in JSON.

log: a file that gets the device's variables from each process that starts the backend
gpu: it lowers for the platform "gpu", as CUDA does up to JAX 0.4.35
illegal: a StableHLO operation whose run spoils the device, so that every later run fails too
"""

import json
import os

MESSAGE = "INTERNAL: CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered"
LOGGED = ("CUDA_VISIBLE_DEVICES", "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_PREALLOCATE")


def initialize():
    described = json.loads(os.environ.get("ACCELERATOR", "{}"))
    if "log" in described:
        with open(described["log"], "a") as file:
            print(*map(os.environ.get, LOGGED), file=file)
    if "gpu" in described:
        lower_for_gpu()
    if "illegal" in described:
        spoil_the_device_on(described["illegal"])


def lower_for_gpu():
    from jax._src import xla_bridge
    from jax._src.interpreters import mlir

    xla_bridge._alias_to_platforms["gpu"].append("cpu")
    lower = mlir.lower_jaxpr_to_module
    mlir.lower_jaxpr_to_module = lambda *args, **options: lower(*args, **{**options, "platforms": ("gpu",)})


def spoil_the_device_on(operation):
    from jax._src.interpreters import pxla
    from jax_plugins import standin

    spoilers, send_arguments = [], pxla.InputsHandler.__call__

    def look_for_the_operation(module):
        spoilers.extend(op for op, _ in standin.walk(module) if op.name == f"stablehlo.{operation}")

    def run(*arguments):
        if spoilers:
            standin.reject(MESSAGE)
        return send_arguments(*arguments)

    standin.install(look_for_the_operation)
    pxla.InputsHandler.__call__ = run
