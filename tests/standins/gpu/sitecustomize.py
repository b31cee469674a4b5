"""A stand-in for an attached GPU: XLA's real GPU compiler in front of the CPU.

The variable GPU holds, in JSON, the `module` of `AbsentDevice`, its `config`, and a `log` that gets a
line for each compilation. A process with an empty CUDA_VISIBLE_DEVICES does not see this GPU.
"""

import importlib.util
import json
import os


def attach(module, config, log):
    spec = importlib.util.spec_from_file_location("stand_in_gpu", module)
    spec.loader.exec_module(absent := importlib.util.module_from_spec(spec))

    class Topology:
        target_config = config

        def __init__(self, real):
            self._real = real

        def __getattr__(self, name):
            return getattr(self._real, name)

    class Gpu(absent.AbsentDevice):
        def _patch_jax(self):
            from jax._src.lib import xla_client

            real = xla_client.get_topology_for_devices
            xla_client.get_topology_for_devices = lambda devices: Topology(real(devices))
            super()._patch_jax()

        def _compile(self, lowered, options):
            with open(log, "a") as file:
                print(os.getpid(), file=file)
            super()._compile(lowered, options)

    Gpu("cuda", "no limit is known", config).install()


if os.environ.get("CUDA_VISIBLE_DEVICES") != "":
    attach(**json.loads(os.environ["GPU"]))
