"""What a batch makes of its items' findings: the groups, the page and the replies."""

import json
import os
import re
import shutil
from html import unescape

import pytest
from markdown_it import MarkdownIt

from jaxshrink.errors import UsageError
from jaxshrink.processes import Ending, run
from jaxshrink.triage.items import Item
from jaxshrink.triage.job import Finding, Settings
from jaxshrink.triage.minimizer import judge
from jaxshrink.triage.packages import KNOWN
from jaxshrink.triage.reply import write_reply
from jaxshrink.triage.reports import Report, read_claims
from jaxshrink.triage.store import Store

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = '</pre><img src=x><script>document.title = 1</script> "quoted" ``` [a](b) @someone'
# Opens the page in a frame, clicks each filter as a user would, and writes down what is visible.
VISITOR = """<iframe src="index.html"></iframe><script>onload = () => {
  const page = frames[0].document, seen = {};
  seen.text = page.body.innerText;
  seen.foreign = page.querySelectorAll("img, script, a[href^='javascript']").length;
  for (const label of page.querySelectorAll("label")) {
    label.click();
    seen[label.innerText] = [...page.querySelectorAll("article")].filter(a => a.offsetHeight).map(a => a.id);
  }
  document.body.textContent = "SEEN" + JSON.stringify(seen) + "END";
}</script>"""


def reduced(primitives, error="XlaRuntimeError", fingerprint="cannot serialize", repro=""):
    facts = {
        "failure": {"error": error, "fingerprint": fingerprint},
        "route": "graph" if primitives else "source",
        "primitives": primitives.split(),
        "before": {"equations": 6000},
        "after": {"equations": 6},
    }
    return Finding("reduced", "It fails.", facts=facts, files={"repro.py": repro.encode()})


def publish(out, findings, report=None):
    store = Store(out)
    return store.publish([store.save(Item(name, "", report), o, "") for name, o in findings.items()])


def test_groups_need_the_same_failure_and_the_same_operations_in_any_spelling(tmp_path):
    findings = {
        "switch": reduced("while cond scatter clamp broadcast_in_dim"),
        "other-program": reduced("sort"),
        "other-error": reduced("while cond scatter", fingerprint="out of registers"),
        "cond": reduced("scan cond scatter convert_element_type", error="JaxRuntimeError"),
        "source": reduced("", repro="jax.jit(lambda n: jnp.reshape(jnp.ones(1), n))(1)"),
        "same-source": reduced("", repro="@jax.jit\ndef f(n): return jnp.zeros(1).reshape(n)"),
        "other-source": reduced("", repro="jax.vmap(jnp.tile)(1)"),
    }
    assert publish(tmp_path, findings)["duplicates"] == [["switch", "cond"], ["source", "same-source"]]


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
def test_the_page_filters_by_status_and_shows_a_reports_markup_as_text(tmp_path):
    findings = {"a": reduced("sort", repro=MARKUP), "b": Finding("needs-repro", MARKUP, notes=[MARKUP])}
    publish(tmp_path, findings, Report("", MARKUP, "javascript:void(0)", ()))
    (tmp_path / "visitor.html").write_text(VISITOR)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    output = run([*command, (tmp_path / "visitor.html").as_uri()], cwd=tmp_path, seconds=120).output
    seen = json.loads(unescape(re.search("SEEN({.*})END", output)[1]))
    assert seen["all (2)"] == ["item-a", "item-b"]
    assert (seen["reduced (1)"], seen["needs-repro (1)"]) == (["item-a"], ["item-b"])
    assert "6,000 → 6 equations" in seen["text"]
    assert (seen["text"].count(MARKUP), seen["foreign"]) == (5, 0)


def test_a_reply_keeps_a_reports_markup_as_text_and_gives_the_command():
    claims = read_claims(Report("", "", "", ("It hangs.",)), KNOWN)
    reason = f"{MARKUP}\n```\n# heading"
    tokens = MarkdownIt().parse(write_reply(Finding("cannot-run", reason, "repro"), claims))
    blocks = [token.content.strip() for token in tokens if token.type == "fence"]
    assert blocks == [reason, "jaxshrink your_script.py --hang-after 60"]


@pytest.mark.parametrize(("has_repro", "status"), [(True, "reduced"), (False, "error")])
def test_a_search_that_is_stopped_keeps_the_repro_that_it_had_confirmed(has_repro, status):
    facts = {"failure": {"summary": "SIGSEGV"}}
    finding = judge(Ending(-9, "", 3.0, "memory"), facts, has_repro, Settings(memory=2))
    assert finding.status == status
    assert "more than 2 GB" in " ".join([finding.reason, *finding.notes])


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(UsageError, match="would overwrite"):
        Store(tmp_path)
    assert (tmp_path / "index.html").read_text() == "my site"
