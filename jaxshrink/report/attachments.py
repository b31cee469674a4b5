"""The files that go with an issue: a zip of the repro and its data, and the repro as a test."""

import ast
import io
import re
import zipfile
from collections.abc import Mapping

ZIP_FILE, TEST_FILE = "repro.zip", "repro_test.py"
# JAX's test class is stricter than a plain run, and could fail for that alone.
PLAIN_SETTINGS = {"jax_numpy_dtype_promotion": '"standard"', "jax_numpy_rank_promotion": '"allow"'}
TEST = '''\
"""The repro as a test for JAX's own suite. It needs absl-py."""

{environment}from absl.testing import absltest
{imports}
from jax._src import test_util as jtu

jax.config.parse_flags_with_absl()


@jtu.with_config({settings})
class ReproTest(jtu.JaxTestCase):

  def test_repro(self):
{body}


if __name__ == "__main__":
  absltest.main(testLoader=jtu.JaxTestLoader())
'''


def zipped(files: Mapping[str, bytes]) -> bytes:
    """GitHub takes no .npy file as an attachment."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def regression_test(repro: str) -> str:
    """For a repro that was printed from a jaxpr, and so has no string of several lines."""
    lines = repro.splitlines()
    environment, imports, settings, body = [], {"import jax"}, dict(PLAIN_SETTINGS), []
    for statement in ast.parse(repro).body:
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
        text = "\n".join(lines[first - 1 : statement.end_lineno])
        if text == "import os" or text.startswith("os.environ["):
            environment.append(f"{text}\n\n")
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            imports.add(text)
        elif setting := re.fullmatch(r'jax\.config\.update\("(\w+)", (.*)\)', text):
            settings[setting[1]] = setting[2]
        else:
            body.append(f"{text}\n" if isinstance(statement, ast.FunctionDef) else text)
    indented = re.sub(r"(?m)^( *)(?=\S)", lambda found: " " * (4 + len(found[1]) // 2), "\n".join(body))
    return TEST.format(
        environment="".join(environment),
        imports="\n".join(sorted(imports, key=lambda line: line.split()[1])),
        settings=",\n                 ".join(map("=".join, settings.items())),
        body=indented,
    )
