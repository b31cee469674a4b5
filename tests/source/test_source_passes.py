"""The passes, on real JAX in this process, which is much quicker than a whole run."""

import json
import sys
import tempfile
import textwrap
import time
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import pytest
from jax.experimental.jet import jet

from jaxshrink import source
from jaxshrink.execute.failure import raised
from jaxshrink.probe import frames
from jaxshrink.probe.follow import follower
from jaxshrink.probe.follow.spelling import Speller
from jaxshrink.search import Search
from jaxshrink.source import (
    CodeContext,
    Module,
    bystanders,
    classes,
    expressions,
    inlining,
    normal,
    signatures,
    statements,
    structures,
)

PATH = "/project/repro.py"
HEAD = "import jax\nimport jax.numpy as jnp\n"


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("JAXSHRINK_STRICT", "1")
    before = jax.config.jax_traceback_filtering
    jax.config.update("jax_traceback_filtering", "off")
    yield
    jax.config.update("jax_traceback_filtering", before)


def failure_of(run):
    main = types.ModuleType("__main__")
    with mock.patch.dict(sys.modules, __main__=main):
        try:
            run(main.__dict__)
        except Exception as error:
            return raised("trace", **frames.describe(error))
    return None


def failure(text):
    return failure_of(lambda names: exec(compile(text, PATH, "exec"), names))


def follow(text, instrumented):
    with tempfile.NamedTemporaryFile("r") as log:
        failure_of(lambda names: follower.follow(PATH, names, instrumented, log.name, at_once=False))
        return [json.loads(line) for line in log]


def read(text):
    return source.read(textwrap.dedent(text), CodeContext(follow))


def reduced(text, passes=(*source.OPENING, *source.PASSES, *source.CLOSING)):
    start, kinds = read(text), source.FailingCall()
    target = failure(start.text)
    kinds.keeps_kinds(start)

    def fails(code):
        found = failure(code.text)
        return code if found and target.same_as(found) and kinds.keeps_kinds(code) else None

    search = Search(start, key=lambda code: code.key, fails=fails)
    search.run_until_stable(passes)
    return search.best


def after(step, text):
    """What one pass makes of a program that must go on failing with the same words."""
    return reduced(text, [step]).text.replace("\n\n", "\n")


def test_code_that_never_ran_goes():
    text = "def f(x):\n    if x:\n        print(x)\n    return int('a')\n    print(2)\nf(0)\nprint(3)"
    assert "print" not in after(statements.drop_what_never_ran, text)


def test_a_method_is_inlined_where_it_is_called():
    text = "class A:\n    def parse(self, s):\n        return float.fromhex(s)\n"
    text += "import json\njson.loads(A().parse('1'))"
    assert after(inlining.inline_calls, text) == "import json\njson.loads(float.fromhex('1'))\n"


def test_a_parameter_goes_with_its_argument_behind_a_transformation():
    text = HEAD + "jax.jit(jax.grad(lambda a, b: jnp.zeros(b), 1))(3, 2.0)"
    assert "jax.grad(lambda b: jnp.zeros(b), 0))(2.0)" in after(signatures.remove_parameters, text)


def test_a_partial_function_is_called_directly():
    text = HEAD + "import functools\nfunctools.partial(jax.jit, donate_argnums=0)(lambda n: jnp.zeros(n))(1)"
    assert "\njax.jit(jnp.zeros, donate_argnums=0)(1)" in after(expressions.use_plain_calls, text)


def test_a_lambda_that_only_calls_a_function_becomes_that_function():
    assert "jax.jit(jnp.zeros)(1)" in after(
        expressions.use_plain_calls, HEAD + "jax.jit(lambda n: jnp.zeros(n))(1)"
    )


def test_a_loop_that_fails_in_its_first_round_leaves_no_range():
    text = "for i in range(5):\n    i += 1\n    int('a' * (i == 1) or 0)"
    assert "range" not in after(statements.unwrap_blocks, text)


def test_flags_that_do_not_matter_go():
    text = "flags = '--a=1 --b=2 --c'\nfloat('x' * ('--b=2' in flags) or 0)"
    assert "'--b=2'\n" in after(expressions.drop_flags, text)


def test_the_arguments_of_any_imported_function_keep_their_kinds():
    best = reduced("import numpy as np\nx = np.arange(3) * 2.0\nnp.linspace(x, x, -1)")
    assert "linspace(np.ones(1), np.ones(1), -1)" in best.text


def test_the_arguments_of_a_call_that_is_refused_early_still_fit_each_other():
    text, call = HEAD + "jnp.linalg.solve(jnp.eye(2), jnp.ones(2), bad=1, worse=2)", source.FailingCall()
    assert call.keeps_outlines(read(text))
    assert call.keeps_outlines(read(text.replace("eye(2)", "ones((2, 2))").replace(", worse=2", "")))
    assert not call.keeps_outlines(read(text.replace("ones(2)", "ones(1)")))
    assert not call.keeps_outlines(read(text.replace(" jnp.ones(2),", "")))


def test_an_object_of_jaxs_is_made_of_the_same_kinds_of_things():
    text = HEAD + "from jax.sharding import PartitionSpec as P\n"
    text += "jax.tree_util.tree_structure(P('x', 'y'))\nint('a')"
    assert source.builds_objects_alike(read(text), read(text.replace("'x', 'y'", "'x'")))
    assert not source.builds_objects_alike(read(text), read(text.replace("P('x', 'y')", "'x'")))


def test_a_failure_in_a_private_function_is_told_from_one_in_a_public_function():
    text = HEAD + "from jax._src import api\n{}.grad(jnp.sin)(api.jit(abs)(1))"
    assert source.fails_in_private_code(read(text.format("api")))
    assert not source.fails_in_private_code(read(text.format("jax")))


def test_a_callback_that_has_not_run_stays_as_it_is_written():
    callback = "def host(x):\n    return x + 1\n"
    text = HEAD + callback + "jax.jit(lambda x: int(jax.pure_callback(host, x, x)))(1.0)"
    untried = source.untried_functions(read(text))
    as_a_lambda = text.replace(callback, "").replace("(host", "(lambda x: x + 1")
    assert untried and source.untried_functions(read(as_a_lambda)) == untried
    for body in ("return None", "pass"):
        assert not source.untried_functions(read(text.replace("return x + 1", body))) <= untried
    assert not source.untried_functions(read(HEAD + callback + "jax.jit(host)\nint('a')"))


def test_a_function_that_is_only_lowered_is_told_from_one_that_is_run():
    text = HEAD + "jax.jit(int){}"
    assert source.only_stages(read(text.format(".lower(1).compile()")))
    assert not source.only_stages(read(text.format("(1).lower()")))


def test_two_bare_assertions_in_one_function_are_two_failures():
    text = "from jax._src import util\nclass Shy(list):\n    __len__ = lambda _: 0\n"
    text += "util.merge_lists([], {}, [])"
    first, again, second = (failure(text.format(items)) for items in ("[1]", "[1, 2]", "Shy([1])"))
    assert first.origin == second.origin and first.same_as(again) and not first.same_as(second)


def test_a_named_tuple_becomes_a_plain_one():
    text = HEAD + "import typing\nclass State(typing.NamedTuple):\n    a: int\n    b: int\n"
    text += "jax.tree.map(jnp.sin, State(1, b='x'))"
    assert "State" not in after(expressions.use_plain_calls, text)


def test_a_gradient_check_is_a_claim_about_its_arguments():
    text = HEAD + "from jax.test_util import check_grads\nx = jnp.arange(3.0)\n"
    text += "check_grads(jax.lax.stop_gradient, (x,), 1)"
    claims = [source.claim(read(text.replace("arange(3.0)", made))) for made in ("arange(3.0)", "ones(3)")]
    assert claims[0].conditions == ("check_grads(jax.lax.stop_gradient, (x,), 1)",) and claims[0] != claims[1]


def test_a_check_that_wants_two_results_to_differ_lets_neither_be_rewritten():
    text = HEAD + "x = jnp.arange(3.0) + 0.5\nassert not jnp.allclose(jnp.roll(x, 3), jnp.roll(x, 6))"
    assert source.claim(read(text)).is_commonplace
    assert not source.claim(read(text.replace("not ", "").replace("6", "4"))).is_commonplace


@pytest.mark.parametrize(
    ("result", "is_commonplace"),
    [
        ("int(x.sum() * 0)", True),
        ("float(x.sum() * 0)", True),
        ("x.astype(int) * 0", True),
        ("np.asarray(x * 0)", True),
        ("x * 2", False),
        ("int(x.sum() * 100)", False),
    ],
)
def test_a_plain_result_is_commonplace_whatever_it_is_compared_with(result, is_commonplace):
    text = HEAD + f"import numpy as np\nx = jnp.arange(3.0) + 0.5\ngot = {result}\n"
    assert (
        source.claim(read(text + "np.testing.assert_allclose(got, 1234.5)")).is_commonplace == is_commonplace
    )
    assert source.claim(read(text + "assert np.allclose(got, np.ones(3))")).is_commonplace == is_commonplace


def test_a_check_of_a_deleted_array_is_commonplace():
    text = HEAD + "import unittest\nx = jnp.arange(3.0) + 0.5\n{}\nunittest.TestCase().assertIsNone(x)"
    assert source.claim(read(text.format("x.delete()"))).is_commonplace
    assert not source.claim(read(text.format(""))).is_commonplace


def test_a_block_that_should_raise_stays_whole():
    text = HEAD + "import unittest\nwith unittest.TestCase().assertRaises(TypeError):\n    jnp.ones(3).sum(0)"
    claim = source.claim(read(text))
    assert claim.is_written_in(read(text)) and not claim.is_written_in(read(text.replace(".sum(0)", "")))


def test_only_statements_that_change_nothing_for_others_are_bystanders():
    staying = """
        jax.config.update('jax_enable_x64', False)
        log = []
        def fill(out):
            out[0] = 0
        x = jnp.arange(3.0)
        x = jnp.sort(x)
        log.clear()
        fill([0])
    """
    leaving = "print(x, log)\njnp.sin(x)\nfor i in range(2):\n    assert x[i] < 5\n"
    code = read(HEAD + textwrap.dedent(staying) + leaving + "assert x.sum() == len(log), fill")
    search = Search(
        code,
        key=lambda code: code.key,
        fails=lambda c: c if failure(c.text) and "fill([0])" in c.text else None,
    )
    search.run(bystanders.delete_bystanders)
    assert [line for line in staying.splitlines() if line.strip() not in search.best.text] == []
    assert not any(word in search.best.text for word in ("print", "sin", "range(2)"))


def test_an_endless_recursion_is_one_failure_wherever_the_stack_runs_out():
    text = HEAD + "def f(x):\n    return jax.tree.map(f, [abs(x)])\n"
    text += "def start(depth):\n    return start(depth - 1) if depth else f(1)\n"
    first, *others = (failure(f"{text}start({depth})") for depth in range(6))
    assert first.error == "RecursionError" and all(map(first.same_as, others))


def test_trees_that_must_match_lose_the_same_branch():
    text = HEAD + "jax.tree.map(jnp.add, {'a': 1, 'b': 'x'}, {'b': 2, 'a': 1})"
    assert "(jnp.add, 'x', 2)" in after(structures.prune_matching_structures, text)


def test_a_class_with_state_dissolves():
    text = """
        import json
        class Counter:
            def __init__(self, start):
                self.count = start
            def bump(self):
                self.count = self.count + 1
        counter = Counter(4)
        counter.bump()
        json.loads(counter.count)
    """
    assert "class" not in after(classes.dissolve_classes, text)


def test_an_error_in_a_transformation_leads_to_the_line_that_made_the_operation():
    text = """
        class Solver:
            def __init__(self, tolerance):
                self.tolerance = tolerance
            def __call__(self, x):
                def unfinished(z):
                    return z > self.tolerance
                return jax.lax.while_loop(unfinished, lambda z: z / 2, x * x)
        def loss(w, xs):
            return jax.vmap(Solver(0.1))(xs @ w).mean()
        jax.jit(jax.grad(loss))(jnp.ones(3), jnp.ones((4, 3)))
    """
    best = reduced(HEAD + textwrap.dedent(text), [source.OPENING[0]])
    assert "while_loop" in best.text or "Solver(tolerance=0.1)" in best.text
    assert "loss" not in best.text and "vmap" not in best.text


def test_a_traced_shape_does_not_become_a_shape_of_floats():
    best = reduced(HEAD + "jax.jit(lambda x, n: x + jnp.reshape(x, (n, 2)))(jnp.ones(6), 3)")
    with jax.disable_jit():
        assert failure(best.text) is None, best.text


def test_a_loop_body_returns_its_carry_again_once_the_failing_call_does():
    best = read(HEAD + "jax.lax.scan(lambda c, x: jnp.zeros(c), 1, length=1)")
    mended = source.with_an_ending(
        best, lambda code: failure(code.text) is None, lambda c: bool(failure(c.text))
    )
    with jax.disable_jit():
        assert failure(best.text) and failure(mended.text) is None


def test_a_candidate_with_an_undefined_name_is_refused_without_a_run():
    assert read("x = 1\nprint(x)").rewritten("print(x)") is None


def test_merged_modules_keep_their_own_names_apart():
    texts = {
        "lib": "from .maths import *\nSCALE = 10",
        "lib.maths": "import math as m\nSCALE = 2\ndef scale(x):\n    return m.floor(x) * SCALE",
        "other": "import json as m\ndef scale():\n    from lib import SCALE as s\n    return m.dumps(s)\n"
        "def len(x):\n    return -1\nif __name__ == '__main__':\n    raise SystemExit",
    }
    modules = {name: Module(name, "lib" * ("lib" in name), text, "__file__") for name, text in texts.items()}
    main = "import lib.maths, other\ndef f():\n    scale = lib.scale(1.5)\n    return scale\n"
    main += "result = f(), lib.maths.SCALE, other.scale(), len('ab'), other.len('')"
    names = {"__name__": "__main__"}
    exec(source.merged(Module("__main__", "", main, "__file__"), modules), names)
    assert names["result"] == (2, 2, "10", 2, -1)


def test_a_submodule_stays_imported_though_an_earlier_candidate_has_loaded_it():
    code = read("import xml.dom.minidom\nimport xml.sax\nxml.dom.minidom.parse(xml.sax.parse)")
    shorter = code.rewritten("import xml\nxml.dom.minidom.parse(0)")
    assert "import xml.dom.minidom\n" in shorter.text and "sax" not in shorter.text


def test_a_function_of_a_submodule_is_spelt_with_its_import():
    speller = Speller({"jax": jax})
    assert speller.name(jet) == "jax.experimental.jet.jet"
    assert "import jax.experimental.jet" in speller.imports


def test_two_threads_can_parse_at_once():
    class Garbage:
        def __del__(self):
            time.sleep(0.001)  # lets the other thread in, in the middle of a parse

    def parse(depth):
        for _ in range(20):
            garbage = Garbage()
            garbage.cycle = garbage
            del garbage
            assert normal.parse(f"{'[' * depth}{'x, ' * 2000}{']' * depth}")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(parse, [2, 9]))


def test_a_function_that_is_never_called_stays_a_function():
    text = HEAD + "jax.export.export(jax.jit(lambda x: jax.pure_callback(lambda: None, x)))(1)"
    assert "pure_callback(lambda" in after(expressions.take_parts, text)


def test_an_exponent_is_not_shrunk_to_one():
    best = after(source.sizes.shrink_integers, HEAD + "jax.jit(lambda x: bool(x ** 3))(jnp.ones(1) * 5)")
    assert "x ** 3" in best
    assert "5" not in best
