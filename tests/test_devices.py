"""What real accelerators do differently from a CPU. Each test has a stand-in for the hardware."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import IMPORTS, STANDINS

from jaxshrink.errors import JaxshrinkError
from jaxshrink.execute import processes
from jaxshrink.execute.environments.packages import with_the_same_device
from jaxshrink.execute.environments.pins import pins_for
from jaxshrink.execute.machines import Host, Machine, Source, device_is_held
from jaxshrink.execute.processes import Free
from jaxshrink.execute.session import start
from jaxshrink.probe.values.compare import disagreement

NVIDIA_SMI = """#!/bin/sh
echo '| Driver Version: 580.1 |'; echo '+------+'; echo '| Processes: |'; echo '| secret_job.py |'
"""


def machine_with(folder, **variables):
    host = Host(sys.executable, {**os.environ, "JAX_PLATFORMS": "cpu", "PYTHONPATH": STANDINS, **variables})
    return Machine(host, folder, 1, lambda: None)


def computing(operation):
    return Source(f"{IMPORTS}lax.{operation}(np.ones(2, np.float32))\n")


@pytest.mark.parametrize(
    ("packages", "pins"),
    [
        ({"jax_cuda12_plugin": "0.8.0"}, ["jax-cuda12-plugin[with-cuda]==0.8.0"]),
        ({"jaxlib": "0.4.26+cuda12.cudnn89"}, ["jaxlib==0.4.26", "jax-cuda12-plugin[with-cuda]==0.4.26"]),
    ],
)
def test_a_header_brings_cudas_libraries_and_has_no_local_version(packages, pins):
    assert list(pins_for(packages)) == pins


def test_a_gpu_notebook_that_lacks_a_package_is_rebuilt_with_a_gpu_jax(tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    for name in ("jax", "jaxlib", "jax_cuda12_plugin"):
        (packages / f"{name}-0.8.0.dist-info").mkdir()
        (packages / f"{name}-0.8.0.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 0.8.0\n")
    python = tmp_path / "bin" / "python"
    same = with_the_same_device(python, ("optax",)).requirements
    assert set(same) == {"jax==0.8.0", "jaxlib==0.8.0", "jax-cuda12-plugin[with-cuda]==0.8.0", "optax"}
    assert "jax[cuda12]" in with_the_same_device(python, ("jax==0.9.0", "optax")).requirements


def test_a_gpus_program_keeps_to_its_device_and_the_report_describes_the_machine(project):
    log, tool = project.folder / "log", project.folder / "nvidia-smi"
    tool.write_text(NVIDIA_SMI)
    tool.chmod(0o755)
    log.touch()
    project.plant("tanh").env |= {
        "JAXSHRINK_DEVICES": str(log),
        "ACCELERATOR": json.dumps({"log": str(log), "gpu": True}),
        "PATH": f"{project.folder}{os.pathsep}{os.environ['PATH']}",
        "ENABLE_PJRT_COMPATIBILITY": "1",
        "XLA_FLAGS": "--xla_cpu_enable_fast_min_max=false",
    }
    settings = 'import os\nos.environ.update(CUDA_VISIBLE_DEVICES="3", XLA_PYTHON_CLIENT_MEM_FRACTION=".2")\n'
    ran = project.write("jax.jit(lambda x: jnp.tanh(x) + 1)(1.0)", imports=settings + IMPORTS).shrink()
    assert (ran.result["route"], ran.result["primitives"]) == ("graph", ["tanh"])
    assert "environ" not in ran.code and "lowering_platforms" not in ran.code
    program, *checks, plain_run, _by_the_harness = log.read_text().splitlines()
    assert program == plain_run == "3 .2 None" and "3 .2 false" in checks
    for fact in ("Driver Version: 580.1", "ENABLE_PJRT_COMPATIBILITY=1", "XLA_FLAGS=--xla_cpu", "\nos: "):
        assert fact in ran.report
    assert "secret_job" not in ran.report


def test_an_error_that_spoils_the_device_does_not_reach_the_next_check(tmp_path):
    with machine_with(tmp_path, ACCELERATOR=json.dumps({"illegal": "tanh"})) as machine:
        assert "ILLEGAL_ADDRESS" in machine.check(computing("tanh"), 60).failure.message
        assert machine.check(computing("sin"), 60).passed


def test_a_mesh_that_one_check_sets_does_not_reach_the_next(tmp_path):
    with machine_with(tmp_path) as machine:
        assert machine.check(Source("import jax\njax.set_mesh(jax.make_mesh((1,), 'x'))"), 60).passed
        assert machine.check(Source("import jax\nassert jax.sharding.get_abstract_mesh().empty"), 60).passed


def test_the_reference_takes_turns_on_a_device_that_one_process_holds(tmp_path):
    def sharing_the_device(name, refused):
        fault = {"ops": [refused], "lock": str(tmp_path / "device")}
        (tmp_path / "device").touch()
        return machine_with(tmp_path / name, PLANTED=json.dumps(fault), JAXSHRINK_DEVICES=fault["lock"])

    with sharing_the_device("new", "tanh") as machine, sharing_the_device("old", "sine") as reference:
        machine.share_device_with(reference)
        for _ in range(2):
            assert "planted" in machine.check(computing("tanh"), 60).failure.message
            assert reference.check(computing("tanh"), 60).passed


@pytest.mark.parametrize("waits_until_free", [2, 9])
def test_a_stand_in_for_a_busy_tpu_is_tried_again_a_few_times(tmp_path, monkeypatch, waits_until_free):
    (busy := tmp_path / "busy").touch()
    program, waits = f"import os\nassert not os.path.exists('{busy}'), 'The TPU is already in use'", []

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == waits_until_free:
            busy.unlink()

    monkeypatch.setattr("jaxshrink.execute.machines.machine.time", SimpleNamespace(sleep=sleep))
    with machine_with(tmp_path / "scratch") as machine:
        if waits_until_free == 2:
            assert machine.run_plainly(Source(program), 60).passed
        else:
            with pytest.raises(JaxshrinkError, match="Another program holds the accelerator"):
                machine.run_plainly(Source(program), 60)


@pytest.mark.parametrize("setting", ["", 'os.environ["XLA_FLAGS"] = "--own"'])
def test_every_run_is_told_where_cuda_is(tmp_path, setting):
    cuda = "--xla_gpu_cuda_data_dir=/opt/cuda"
    with machine_with(tmp_path, XLA_FLAGS=f"--of_the_program {cuda}") as machine:
        source = Source(f"import os\n{setting}\nprint(os.environ['XLA_FLAGS'])")
        assert machine.run_plainly(source, 60).output.split() == [cuda, *["--own"] * bool(setting)]


@pytest.mark.parametrize("controller", ["", "memory"], ids=["v2", "v1"])
def test_the_memory_is_that_of_the_tightest_cgroup(monkeypatch, controller):
    root, name = start.CGROUP_LIMITS[controller]
    files = {
        "/proc/self/cgroup": f"3:cpu:/other\n0:{controller}:/job/step\n",
        f"{root}/job/{name}": "5000000\n",
        f"{root}/job/step/{name}": "max\n",
    }
    monkeypatch.setattr(Path, "read_text", lambda path: files.get(str(path), ""))
    assert start._memory() == 5_000_000


def test_a_held_tpu_is_known_by_its_words():
    assert device_is_held("UNKNOWN: TPU initialization failed: open(/dev/accel0): Operation not permitted")
    assert device_is_held("INTERNAL: no supported devices found for platform CUDA")
    assert not device_is_held("PermissionError: open(/data/train.npy): Operation not permitted")


def test_on_macos_no_worker_is_forked(tmp_path, monkeypatch):
    processes.best_means(False)  # this kernel's, since it has no sandbox-exec
    monkeypatch.setattr(sys, "platform", "darwin")
    with machine_with(tmp_path) as machine:
        assert machine.check(Source(f"import os\nassert os.getppid() == {os.getpid()}"), 60).passed


def test_no_shell_stands_between_us_and_a_child(tmp_path):
    """The shell of macOS drops the first of these variables, and that of Debian the second."""
    env = {"DYLD_LIBRARY_PATH": "/opt/lib", "no.name.for.a.shell": "kept"}
    listed = processes.run(["/usr/bin/env"], Free.A_TOOL, cwd=tmp_path, env=env).output.splitlines()
    assert dict(line.split("=", 1) for line in listed) == {**env, "PWD": str(tmp_path)}


@pytest.mark.parametrize(
    ("precision", "bits", "is_wrong"),
    [(None, 7, False), ("default", 7, False), ("high", 10, False), ("highest", 10, True)],
)
def test_a_product_may_round_its_operands_as_its_precision_allows(monkeypatch, precision, bits, is_wrong):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    x = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
    rounded = jax.lax.reduce_precision(x, 8, bits)
    jaxpr = jax.make_jaxpr(lambda x: jnp.dot(x, x, precision=precision))(x)
    assert bool(disagreement(jaxpr, [x], [rounded @ rounded], 60)) == is_wrong


def test_the_float64_reference_needs_no_float64_on_the_device():
    """The second CPU device stands in for Metal."""
    program = """
from jax._src import compiler
from jaxshrink.probe.values.compare import disagreement

jax.config.update("jax_num_cpu_devices", 2)
metal, compile = jax.devices()[1], compiler.compile_or_get_cached
jax.config.update("jax_default_device", metal)

def without_float64(backend, module, devices, *rest, **more):
    assert not (metal in devices and "f64" in str(module))
    return compile(backend, module, devices, *rest, **more)

compiler.compile_or_get_cached = without_float64
x = np.arange(4, dtype=np.float32)
jaxpr = jax.make_jaxpr(lambda x: lax.scan(lambda c, x: (c + jnp.sin(x), c), 0.0, x)[1] * 2)(x)
assert disagreement(jaxpr, [x], [x + 5], 60)
"""
    subprocess.run([sys.executable, "-c", IMPORTS + program], check=True)


def test_a_fatal_line_of_xlas_ends_a_check_before_its_stack_is_printed(tmp_path):
    line = "F1227 13:18:06.620099   30910 hlo_sharding.cc:1004] Check failed: !IsManual()"
    with machine_with(tmp_path) as machine:
        outcome = machine.check(Source(f"import time\nprint({line!r}, flush=True)\ntime.sleep(600)\n"), 60)
        assert outcome.failure.summary == "SIGABRT: hlo_sharding.cc:1004] Check failed: !IsManual()"
        assert machine.check(computing("sin"), 60).passed
