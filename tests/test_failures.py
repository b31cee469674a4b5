import pytest

from jaxshrink.execute.failure import Failure, crashed, fingerprint, from_output, raised


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            "INTERNAL: Unsupported inputs: 17",
            "FAILED_PRECONDITION: Buffer Definition Event: Unsupported inputs: 30",
        ),
        (
            "/a/m.py:3:1: error: cannot lower 'erf' of tensor<4x8xf32>",
            "r.py:9:0: error: cannot lower 'erf' of tensor<f32>",
        ),
        ("instruction (bitcast.2) of region_0.10.clone", "instruction (select_n.1) of region_1.4"),
        ("got f32[8@batch,2]{V:(batch,heads)}", "got f32[1@x,1]{V:x}"),
        ("bad shape f32[8,3]{1,0} at 0x7f00ab12", "bad shape f32[] at 0x55aa0010"),
        (
            "F1225 21:01:22.03 14841 x.cc:407] Check failed: a == b",
            "F0101 01:00:00.50 77 x.cc:407] Check failed: a == b",
        ),
    ],
)
def test_what_drifts_while_shrinking_is_the_same_failure(first, second):
    assert fingerprint(first) == fingerprint(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("error: failed to legalize operation 'mhlo.erf'", "error: failed to legalize operation 'mhlo.fft'"),
        ("a.cc:1] Check failed: x.IsManual()", "a.cc:1] Check failed: x.IsTiled()"),
        (
            "Non-OK-status: Run()\nStatus: RET_CHECK a.rank()",
            "Non-OK-status: Run()\nStatus: RET_CHECK b.size()",
        ),
        ("Unsupported dtype bfloat16", "Unsupported dtype float16"),
        ("cannot reshape (12, 3) into (4, -1)", "cannot reshape (2,) into (1,)"),
        ("axis -1 is out of bounds", "axis 1 is out of bounds"),
    ],
)
def test_what_names_the_bug_makes_another_failure(first, second):
    assert fingerprint(first) != fingerprint(second)


@pytest.mark.parametrize(
    "form",
    [
        'INTERNAL: CpuCallback error: Traceback (most recent call last):\n  File "/a/m.py", line 9, in f\n'
        '  File "/a/jax/_src/pjit.py", line 1, in g\n  File "{file}", line 3, in host\n{error}',
        "INTERNAL: CpuCallback error: {error}\n\nAt:\n  {file}(3): host\n  /a/jax/_src/callback.py(26): f\n",
    ],
)
def test_a_callbacks_error_is_told_by_what_was_raised_and_by_whom(form):
    own, other, in_jax = (
        raised("run", "XlaRuntimeError", form.format(error=error, file=file))
        for error, file in [
            ("ValueError: row", "/a/m.py"),
            ("KeyError: row", "/a/m.py"),
            ("E", "/jax/_src/c.py"),
        ]
    )
    assert own.summary.endswith("ValueError: row") and not own.same_as(other)
    assert own.from_own_callback and not in_jax.from_own_callback


def test_bare_assertions_differ_by_the_function_that_raised():
    first, second = (raised("lower", "AssertionError", "", f"jax.m:{name}") for name in ("f", "g"))
    assert first.same_as(first) and not first.same_as(second)


def test_the_order_of_a_set_in_a_message_does_not_count():
    assert fingerprint("got frozenset({'y', 'x'})") == fingerprint("got frozenset({'x', 'y'})")
    assert fingerprint("got frozenset({'y', 'x'})") != fingerprint("got frozenset({'x'})")


def test_a_signal_without_a_name_is_a_crash_too():
    assert from_output(-40, "").summary == "SIG40"


def test_silent_crashes_differ_by_phase_but_match_a_plain_run():
    assert not crashed("compile", 11, "").same_as(crashed("run", 11, ""))
    assert crashed("compile", 11, "").same_as(from_output(-11, "some log line"))


def test_a_digest_that_an_earlier_release_stored_still_matches():
    """Commit 836f7c1 made the first digest, and commit 42b85a8 the second."""
    message = "invalid value (nan) encountered in jit(log) of f32[2@batch]"
    for digest in ("1b0512405de6b5b0", "dff443a51a0e41eb"):
        stored = Failure("runtime-error", "run", "FloatingPointError", digest=digest)
        assert stored.same_as(raised("run", "FloatingPointError", message))
        assert not stored.same_as(raised("run", "FloatingPointError", "invalid value (inf)"))
