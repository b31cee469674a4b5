"""The reports here are model-written, in the shapes that real ones have."""

import ast
import json
import textwrap

import pytest

from jaxshrink.errors import UsageError
from jaxshrink.execute.failure import Failure, raised
from jaxshrink.triage.attempt import Attempt
from jaxshrink.triage.launcher import RunEnd
from jaxshrink.triage.packages import KNOWN
from jaxshrink.triage.reports import Report, find_programs, read_claims, read_reports

PROGRAM = """\
import flax.linen as nn
import jax
import jax.numpy as jnp
class Stack(nn.Module):
    sizes: tuple
    @nn.compact
    def __call__(self, h):
        for size in self.sizes:
            h = nn.Dense(size)(h)
        return h.sum()
def fit(weights, batch):
    def loss(w):
        return net.apply(
            w, batch
        )
    if batch.ndim == 1:
        raise ValueError("a batch: please")
    else:
        scale = 2
    try:
        slope = jax.grad(loss)(weights)
    except KeyError:
        slope = None
    return slope, scale
net = Stack((3, 4))
weights = net.init(jax.random.key(0), jnp.ones((1, 2)))
print(fit(weights, jnp.ones((1, 2))))
"""
TRACEBACK = """\
Traceback (most recent call last):
  File "/home/me/run.py", line 3, in <module>
    out = jax.jit(step)(state)
  File "/lib/jax/_src/compiler.py", line 9, in backend_compile
    return backend.compile(built)
jaxlib.xla_extension.XlaRuntimeError: INTERNAL: cannot lower 'mhlo.fft' of size 12 here
"""


def report(*posts, title=""):
    return Report("r", title, "", posts)


def main_program(*posts):
    return find_programs(report(*posts))[0]


def same_code(one, other):
    return ast.dump(ast.parse(one)) == ast.dump(ast.parse(other))


def flat(text):
    return "\n".join(line.strip() for line in text.split("\n"))


@pytest.mark.parametrize(
    "post",
    [
        f"It fails:\n```python\n{PROGRAM}```\n```\n{TRACEBACK}```",
        f"```\n{PROGRAM}\n{TRACEBACK}```",
        f"<details>\n<summary>Code</summary>\n~~~py\n{PROGRAM}~~~\n</details>",
        "1. Run this:\n" + textwrap.indent(f"```\n{PROGRAM}```\n", "   "),
        f"Run this:\n\n{textwrap.indent(PROGRAM, '    ')}\nThanks",
        f"It fails:```\n{PROGRAM.strip()}```\nThanks",
        textwrap.indent(f"Someone wrote:\n{PROGRAM}", "> "),
        f"Description\n{flat(PROGRAM)}Output\n{flat(TRACEBACK)}@someone\nLabels\nbug",
        f"Here is what I run: {flat(PROGRAM).strip()}ValueError: no",
    ],
    ids=[
        "fence",
        "with-traceback",
        "details",
        "in-list",
        "indented",
        "stuck-fence",
        "quoted",
        "page",
        "stuck",
    ],
)
def test_finds_the_program_however_it_was_pasted(post):
    programs = find_programs(report(post))
    assert len(programs) == 1
    assert same_code(programs[0].code, PROGRAM)
    assert not programs[0].flaw


@pytest.mark.parametrize(
    "text",
    [
        TRACEBACK,
        flat(TRACEBACK),
        f"```\n{TRACEBACK}```\n```sh\npip install -U jax\nexport XLA_FLAGS=--a\n```",
        "```\n>>> import jax; jax.print_environment_info()\njax: 0.4.31\nprocess_count: 1\n```",
    ],
)
def test_a_traceback_or_system_information_is_no_code(text):
    assert find_programs(report(text)) == []


def test_code_spread_over_comments_is_put_together_with_its_imports():
    program = main_program(
        "```\nprint(total(table))\n```",
        "What is `total`?",
        "```\ndef total(t):\n    return jnp.sum(t)\ntable = np.ones(3)\n```",
    )
    expected = (
        "import jax.numpy as jnp\nimport numpy as np\ndef total(t): return jnp.sum(t)\ntable = np.ones(3)"
    )
    assert same_code(program.code, expected + "\nprint(total(table))")


def test_a_later_variant_does_not_replace_the_program():
    comments = ["print(jnp.zeros(2))\nprint(jnp.zeros(3))\n", "w = fit(weights, 1)\nprint(w)\n"]
    programs = find_programs(report("Someone said this:\n".join([flat(PROGRAM), *comments])))
    assert len(programs) == 3
    assert same_code(programs[0].code, PROGRAM)


def test_a_set_up_gives_way_to_the_code_that_goes_on_from_it():
    program = main_program("```\nimport jax\nx = jax.numpy.ones(1)\n```\nThen\n```\nprint(x[1])\n```")
    assert same_code(program.code, "import jax\nx = jax.numpy.ones(1)\nprint(x[1])")


@pytest.mark.parametrize(
    "code",
    [
        "def model(n):\n    with plate(n):\n        f()\n        g()\ndef guide():\n    f()\nrun(guide)",
        "def f(x):\n    y = x\n    def g(z):\n        return z\n    return g(y)\nf(1)",
        "for n in range(3):\n    x = jax.jit(abs)(n)\n    print(x)\nprint('done')",
    ],
    ids=["no-return", "nested", "loop"],
)
def test_lost_indentation_is_guessed(code):
    code = f"import jax\n{code}\n"
    assert same_code(main_program(flat(code)).code, code)


def test_a_damaged_continuation_does_not_replace_the_program():
    program = main_program(
        "```\nimport jax\nx = jax.numpy.ones(1)\n```\nAlso\n```\ny = x + 1\nprint(x, (\n```"
    )
    assert program.flaw == ""


@pytest.mark.parametrize("end", ["y = x.res", "print(x", "with jax.set_me", "x = x + 1"])
def test_code_in_a_block_that_is_left_open_may_be_cut_off(end):
    start = "```python\nimport jax\nx = jax.numpy.ones(1)\n"
    assert "cut off" in main_program(start + end).flaw
    assert not main_program(start + TRACEBACK[:90]).flaw


def test_an_excerpt_gives_way_to_the_whole_program_beside_it():
    assert same_code(
        main_program(f"```\njax.jit(model)(data)\n```\nIn full:\n```\n{PROGRAM}```").code, PROGRAM
    )


def test_only_the_usual_imports_that_are_missing_are_added():
    program = main_program("```\nsparse.BCOO.fromdense(jnp.ones(2))\n```")
    assert program.code.splitlines()[:-1] == [
        "from jax.experimental import sparse",
        "import jax.numpy as jnp",
    ]


def test_a_message_that_is_cut_inside_a_bracket_counts():
    mesh = "AbstractMesh('data': 1, axis_types=(Auto,), device_kind=cpu, num_cores=None)"
    message = f"context mesh {mesh} should match {mesh} for shape f32[2], which is an error at this source"
    claims = read_claims(report(f"ValueError: {message.partition(' for')[0][:-9]}"), KNOWN)
    assert claims.is_reported(raised(None, "ValueError", message))
    assert not claims.is_reported(raised(None, "ValueError", f"cannot reshape over {mesh} or {mesh}"))


def test_another_missing_module_is_not_the_reported_one():
    claims = read_claims(report("ModuleNotFoundError: No module named 'jax.gone"), KNOWN)
    seen = [raised(None, "ModuleNotFoundError", f"No module named '{name}'") for name in ("jax.gone", "absl")]
    assert [claims.is_reported(failure, True) for failure in seen] == [True, False]


def test_a_test_function_is_called():
    program = main_program("```\nimport jax\ndef test_sum():\n    assert jax.numpy.ones(2).sum() == 3\n```")
    assert (program.code.splitlines()[-1], program.flaw) == ("test_sum()", "")


def test_a_transcript_is_read_without_its_output_and_its_questions():
    lines = ["$ python", ">>> import jax", ">>> def g(a):", "...     return -a", "...", ">>> jax.jit(g)(1)"]
    program = main_program(
        "\n".join([*lines, "Array(-1, dtype=int32)", ">>> g(2)", "-2", ">>> jax.devices()"])
    )
    assert same_code(program.code, "import jax\ndef g(a): return -a\njax.jit(g)(1)\ng(2)")


@pytest.mark.parametrize(
    ("code", "flaw"),
    [
        ("import jax\njax.jit(model)(data)", "never defines data, model"),
        ("import jax\ndef f(x):\n    return jax.grad(x)", "computes nothing"),
        ("import jax\ndef f(x): return x\nx = jax.numpy.ones(1)", "computes nothing"),
        ("jax.config.update('jax_enable_x64', True)\nprint(jax.devices())", "computes nothing"),
        ("import jax\nx = 1\ny = jax.jit(x))\nprint(y)", "not valid Python: y = jax.jit(x))"),
        ("import jax\nx = ...\njax.jit(abs)(x)", "`...` in the place of a value"),
    ],
)
def test_says_what_is_wrong_with_the_code(code, flaw):
    assert flaw in main_program(f"```python\n{code}\n```").flaw


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        (
            "jax==0.4.30 and flax==0.8.5 on Python 3.11.4",
            {"jax": "0.4.30", "flax": "0.8.5", "python": "3.11.4"},
        ),
        ("It works with jax 0.4.30, but fails with JAX v0.4.33.", {"jax": "0.4.33"}),
        (
            "Since jax 0.5.0\njax:    0.6.2\nnumpy:  2.1.0\nme too, jax 0.7.0\nflax 0.11.0",
            {"jax": "0.6.2", "numpy": "2.1.0"},
        ),
        ("### What jax/jaxlib version are you using?\n\n0.4.26\n", {"jax": "0.4.26"}),
        ("print(jax.__version__)  # 0.4.31", {"jax": "0.4.31"}),
        (">>> jax.__version__\n'0.4.31'", {"jax": "0.4.31"}),
        (">>> flax.__version__\n'0.9.0'\nin JAX versions 0.4.33 and up", {"jax": "0.4.33", "flax": "0.9.0"}),
        ("Python - 3.12\nJax - 0.5.2", {"python": "3.12", "jax": "0.5.2"}),
        (
            "- Flax, jax, jaxlib versions (from pip): 0.9.0, 0.4.33, 0.4.31",
            {"flax": "0.9.0", "jax": "0.4.33", "jaxlib": "0.4.31"},
        ),
        ("Not reproducible with jax==0.5.0\nSeen with jax==0.5.3", {"jax": "0.5.3"}),
        ("numpy says 1\njax: 0.25", {}),
        ("jax-metal 0.1.0\njax       0.4.36.dev20241101", {"jax": "0.4.36"}),
    ],
)
def test_takes_the_reporters_versions(text, versions):
    assert read_claims(report(text), KNOWN).versions == versions


@pytest.mark.parametrize(
    ("text", "platform"),
    [
        ("Fine on CPU, the CPU is good.\njax.devices (1 total, 1 local): [CudaDevice(id=0)]", "gpu"),
        ('My GPU is away.\ndevice info: cpu-1, 1 local devices"', "cpu"),
        ('device info: TPU v4-4, 4 local devices"', "tpu"),
        ("### Which accelerator(s) are you using?\n\nCPU, GPU\n### NVIDIA GPU info", "cpu"),
        ("### Which accelerator(s) are you using?\n\n- [ ] CPU\n- [ ] GPU\n- [X] TPU", "tpu"),
        ("Apple GPU support with jax-metal, on my GPU", "metal"),
        ("### Which accelerator(s) are you using?\n\nApple GPU", "metal"),
        ("No GPU/TPU found, falling back to CPU.", None),
    ],
)
def test_finds_the_platform(text, platform):
    assert read_claims(report(text), KNOWN).platform == platform


def test_only_the_reported_failure_counts():
    claims = read_claims(report(TRACEBACK), KNOWN)
    assert claims.is_reported(
        raised(None, "JaxRuntimeError", "UNKNOWN: cannot lower 'mhlo.fft' of size 3 here")
    )
    assert not claims.is_reported(raised(None, "JaxRuntimeError", "cannot lower 'mhlo.erf' of size 12 here"))
    assert not claims.is_reported(raised(None, "TypeError", "bad operand"))
    assert not claims.is_reported(Failure("crash", None, "SIGSEGV"))
    assert read_claims(report("", title="Segfault in scan"), KNOWN).is_reported(
        Failure("crash", None, "SIGSEGV")
    )


def test_a_threads_error_is_the_one_that_it_quotes_most():
    posts = ["KeyError: 'x'", "TypeError: no such shape #12", "TypeError: no such shape"]
    assert read_claims(report(*posts), KNOWN).summary == "TypeError: no such shape"


def test_reads_both_forms_of_ghs_json_and_a_page_saved_on_windows(tmp_path):
    issue = {"number": 7, "title": "T", "body": "a\r\n\u00a0b", "comments": [{"body": "c"}], "url": "u"}
    for content in (issue, [issue]):
        (tmp_path / "gh.json").write_text(json.dumps(content), encoding="utf-8-sig")
        assert read_reports(tmp_path / "gh.json") == [Report("issue-7", "T", "u", ("a\n b", "c"))]
    (tmp_path / "page.md").write_bytes("# One-hot encoding: wrong\r\né".encode("utf-8-sig"))
    assert read_reports(tmp_path / "page.md")[0].posts == ("# One-hot encoding: wrong\né",)


@pytest.mark.parametrize(
    ("content", "cause"), [("[{", "not valid JSON"), ('[{"number": 1}]', "gh issue list")]
)
def test_other_json_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "x.json").write_text(content)
    with pytest.raises(UsageError, match=cause):
        read_reports(tmp_path / "x.json")


@pytest.mark.parametrize(
    ("text", "error", "message", "counts"),
    [
        ("The last line fails.", "ValueError", "shapes do not fit", True),
        ("The last line fails.", "TypeError", "f() got an unexpected keyword argument 'a'", False),
        ("The last line fails.", "TypeError", "bind() got an unexpected keyword argument 'inner'", True),
        ("It ends in TypeError", "TypeError", "f() got an unexpected keyword argument 'a'", False),
        ("It ends in TypeError", "TypeError", "shapes do not fit", True),
        ("It ends in TypeError\nTypeError: no such dtype", "TypeError", "shapes do not fit", False),
        (
            "It says: f() got an unexpected keyword argument 'a'",
            "TypeError",
            "f() got an unexpected keyword argument 'a'",
            True,
        ),
        ("It raises a `KeyError` for me.", "KeyError", "'a'", True),
        ("It raises a `KeyError` for me.", "ValueError", "shapes do not fit", False),
        ("The result is too large.", "ValueError", "shapes do not fit", False),
        ("The result is too large.", "AssertionError", "", True),
    ],
)
def test_without_a_quoted_error_only_a_plausible_one_counts(text, error, message, counts):
    failure = raised(None, error, message)
    ending = RunEnd(1, f"Traceback (most recent call last):\n{error}: {message}", 0)
    outdated = Attempt(main_program("```\njax.f(a=1)\n```"), None, {}, ending, []).needs_another_release
    assert read_claims(report(text), KNOWN).is_reported(failure, outdated) == counts


def test_code_on_a_command_line_is_found():
    program = main_program("```\n$ python3 -c 'import jax; print(jax.numpy.ones(1))'\nAborted\n```")
    assert same_code(program.code, "import jax\nprint(jax.numpy.ones(1))")


def test_a_wrapped_function_that_is_called_computes_something():
    assert not main_program("```\nimport jax\ndef f(x): return x\ng = jax.jit(f)\ny = g(1)\n```").flaw
