"""A stand-in for a faulty backend, whose fault the variable PLANTED describes in JSON.

ops: StableHLO operations that must all be there; the first is the one that the rest is about
around: the operations that it must be nested in, outermost first
size: the fewest elements that its result must have
how: "reject", "crash" or "hang"
rate: how often the fault strikes
lock: a file that stands for a device which only one process can hold
"""

import fcntl
import json
import math
import os
import random
import signal
import time

MESSAGE = "INTERNAL: the planted fault"
held = []


def initialize():
    if "PLANTED" in os.environ:
        from jax_plugins import standin

        fault = json.loads(os.environ["PLANTED"])
        standin.install(lambda module: inspect(standin, module, **fault))


def inspect(standin, module, ops, around=(), size=0, how="reject", rate=1.0, lock=None):
    from jaxlib.mlir import ir

    if lock and not held:
        try:
            fcntl.flock(descriptor := os.open(lock, os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            standin.reject("ABORTED: The TPU is already in use by another process.")
        held.append(descriptor)

    def triggers(op, outer):
        names = (name.split(".")[1] for name in outer)
        nested = all(name in names for name in around)
        return nested and math.prod(ir.RankedTensorType(op.results[0].type).shape) >= size

    found = [(op.name.split(".")[1], op, outer) for op, outer in standin.walk(module)]
    present = set(ops) <= {name for name, _, _ in found}
    if present and any(name == ops[0] and triggers(op, outer) for name, op, outer in found):
        if random.SystemRandom().random() >= rate:
            return
        if how == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if how == "hang":
            time.sleep(600)
        standin.reject(MESSAGE)
