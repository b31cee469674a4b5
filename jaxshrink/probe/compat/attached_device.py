"""Describe the GPUs of this machine, so that a process without them can compile for them."""

from __future__ import annotations

import json

import jax
from jax._src.lib import xla_client


def write_description(path: str) -> None:
    devices = jax.devices()
    config = xla_client.get_topology_for_devices(devices).target_config
    config = config.decode() if isinstance(config, bytes) else config
    with open(path, "w", encoding="utf-8") as file:
        json.dump({"config": config, "devices": len(devices)}, file)
