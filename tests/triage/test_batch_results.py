"""What a batch makes of its items' findings: the groups, the page and the replies."""

import itertools
import json
import multiprocessing
import os
import re
import shutil
import sys
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from packaging.version import Version

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments import Header
from jaxshrink.execute.processes import Free, run
from jaxshrink.triage.batch import run_batch
from jaxshrink.triage.examine import _add_history
from jaxshrink.triage.items import Item
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import Launcher, RunEnd
from jaxshrink.triage.minimizer import _facts, status_of
from jaxshrink.triage.packages import KNOWN
from jaxshrink.triage.reply import write_reply
from jaxshrink.triage.reported_environment import BuiltEnvironment
from jaxshrink.triage.reports import Report, read_claims
from jaxshrink.triage.store import Store

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = '</pre><img src=x><script>document.title = 1</script> "quoted" ``` [a](b) @someone'
# Opens the page in a narrow frame, uses its controls as a user would, and writes down what is visible.
VISITOR = """<iframe src="index.html" width="360"></iframe><script>onload = () => {
  const page = frames[0].document, form = page.querySelector("form"), seen = {};
  const shown = selector => [...page.querySelectorAll(selector)].filter(item => item.offsetHeight);
  const choose = (name, value) => {
    form.reset();
    form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
    seen[`${name}=${value}`] = shown(".item").map(item => item.id.slice(5)).join("");
  };
  for (const menu of shown("select")) for (const option of menu.options) choose(menu.name, option.value);
  choose("words", "NO CODE");
  page.querySelector("#closable a").click();
  seen.revealed = shown(".item[open]").map(item => item.id);
  for (const details of page.querySelectorAll("details")) details.open = true;
  seen.text = page.body.innerText;
  seen.foreign = page.querySelectorAll("img, main script, a[href^='javascript']").length;
  seen.overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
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
    return ItemResult("reduced", "It fails.", facts=facts, files={"repro.py": repro.encode()})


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
    for name in ("an-assertion", "another-assertion"):
        findings[name] = reduced("", "AssertionError", repro="numpy.testing.assert_allclose(a, b)")
        findings[name].facts |= {"shrunk": False, "kind": "wrong-result"}
    assert publish(tmp_path, findings)["duplicates"] == [["switch", "cond"], ["source", "same-source"]]


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
def test_the_page_filters_and_sorts_and_shows_a_reports_markup_as_text(tmp_path):
    findings = {
        "a": reduced("sort", repro=MARKUP),
        "b": ItemResult("needs-repro", f"No code. {MARKUP}", notes=[MARKUP]),
        "c": reduced("sort"),
    }
    for name, verdict, since in [("a", "fails", "0.10.0"), ("c", "passes", "0.9.0")]:
        findings[name].facts["newest"] = {"version": "0.11.0", "verdict": verdict}
        findings[name].facts["versions"] = {"changes": [{"change": "broke", "by": since, "exact": True}]}
    findings["c"].facts["guilty_pass"] = '"><img src=x>'
    publish(tmp_path, findings, Report("", MARKUP, "javascript:void(0)", ()))
    (tmp_path / "visitor.html").write_text(VISITOR)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    output = run(
        [*command, (tmp_path / "visitor.html").as_uri()], Free.A_TOOL, cwd=tmp_path, seconds=120
    ).output
    seen = json.loads(unescape(re.search("SEEN({.*})END", output)[1]))
    expected = {
        "status=": "abc",
        "status=reduced": "ac",
        "newest=fails on 0.11.0": "a",
        "since=0.9.0": "c",
        "duplicate=like a": "ac",
        'pass="><img src=x>': "c",
        "sort=since": "cab",
        "words=NO CODE": "b",
        "revealed": ["item-c"],
        "overflows": False,
    }
    assert {key: seen[key] for key in expected} == expected
    assert "6,000 → 6 equations" in seen["text"]
    assert (seen["text"].count(MARKUP), seen["foreign"]) == (6, 0)


def test_a_reply_names_only_the_controls_that_jaxshrink_has():
    finding = reduced("sort")
    finding.facts |= {
        "jax": "0.6.2",
        "controls": _facts(b'{"controls": ["@all", "without vmap"]}')["controls"],
    }
    assert write_reply(finding, None).endswith("Like your code, it passes without vmap.\n")


def test_a_reply_keeps_a_reports_markup_as_text_and_gives_the_command():
    claims = read_claims(Report("", "", "", ("It hangs.",)), KNOWN)
    reason = f"{MARKUP}\n```\n# heading"
    tokens = MarkdownIt().parse(write_reply(ItemResult("cannot-run", reason, "repro"), claims, "a/b"))
    blocks = [token.content.strip() for token in tokens if token.type == "fence"]
    assert blocks == [reason, "python -m pip install 'a/b'\njaxshrink your_script.py --hang-after 60"]


@pytest.mark.parametrize(("has_repro", "status"), [(True, "reduced"), (False, "error")])
def test_a_search_that_is_stopped_keeps_the_repro_that_it_had_confirmed(has_repro, status):
    facts = {"failure": {"summary": "SIGSEGV"}}
    ending = RunEnd(-9, "", 3.0, "memory", {"repro.py": b""} if has_repro else {})
    finding = status_of(ending, facts, Settings(memory=2))
    assert finding.status == status
    assert "more than 2 GB" in " ".join([finding.reason, *finding.notes])


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(UsageError, match="would overwrite"):
        Store(tmp_path)
    assert (tmp_path / "index.html").read_text() == "my site"


def test_only_issues_that_pass_on_the_newest_release_and_are_not_closed_can_be_closed(tmp_path):
    store, entries = Store(tmp_path), []
    for state, verdict in [("open", "passes"), ("closed", "passes"), ("open", "fails"), ("open", "skipped")]:
        finding = reduced("sort")
        finding.facts["newest"] = {"version": "0.11.0", "verdict": verdict}
        item = Item(f"{state}-{verdict}", "", Report("", "", "", (), state=state))
        entries.append(store.save(item, finding, ""))
    assert store.publish(entries)["can_be_closed"] == ["open-passes"]


@pytest.mark.parametrize(
    "later",
    [
        ItemResult("error", "It broke.", files={"log.txt": b"why"}),
        ItemResult("cannot-run", "It passed a limit.", files={"log.txt": b"why"}),
        ItemResult("needs-hardware", "A download failed.", files={"log.txt": b"why"}, final=False),
    ],
    ids=lambda finding: finding.status,
)
def test_a_later_failure_leaves_a_finished_items_files(tmp_path, later):
    store, item, folder = Store(tmp_path), Item("a", ""), tmp_path / "items/a"
    finished = store.save(item, reduced("sort", repro="the repro"), "first options")
    entry = store.save(item, later, "other options")
    assert (folder / "repro.py").read_text() == "the repro"
    assert [(folder / name).read_text() for name in entry["files"]] == ["why"]
    assert (store.finished("a", "first options"), store.finished("a", "other options")) == (finished, None)
    store.publish([entry])
    assert "the repro" not in (tmp_path / "index.html").read_text()  # it is not this run's


def save_and_die(out, steps):
    """Replace item `a`, but end at once before the file operation that comes after `steps` others."""
    left = itertools.count(steps, -1)
    store = Store(out)

    def die(event, _):
        if event.startswith(("open", "os.")) and next(left) == 0:
            os._exit(1)

    sys.addaudithook(die)
    store.save(Item("a", ""), reduced("sort", repro="new"), "new")


def test_a_crash_at_any_step_of_saving_leaves_the_earlier_or_the_new_item_whole(tmp_path):
    seen = []
    for steps in itertools.count():
        Store(tmp_path).save(Item("a", ""), reduced("sort", repro="earlier"), "earlier")
        saving = multiprocessing.get_context("fork").Process(target=save_and_die, args=(tmp_path, steps))
        saving.start()
        saving.join()
        store = Store(tmp_path)
        seen.append((tmp_path / "items/a/repro.py").read_text())
        assert store.finished("a", seen[-1])
        if saving.exitcode == 0:
            break
    assert (seen[0], seen[-1], len(seen) > 5) == ("earlier", "new", True)


def issues(path, *repositories):
    listing = [{"number": 7, "body": name, "url": f"https://example.org/{name}/7"} for name in repositories]
    path.write_text(json.dumps(listing))
    return path


def test_issues_of_one_number_in_several_repositories_each_keep_their_folder(tmp_path):
    def batch(*repositories):
        kept = []
        paths = [issues(tmp_path / "issues.json", *repositories)]
        results = run_batch(
            paths, tmp_path / "out", Settings(), on_entry=lambda *about: kept.append(about[3])
        )
        return {item["url"].split("/")[3]: item["name"] for item in results["items"]}, sum(kept)

    assert batch("jax", "flax", "jax") == ({"jax": "issue-7", "flax": "issue-7-2"}, 0)
    assert batch("optax", "flax", "jax") == ({"optax": "issue-7-3", "flax": "issue-7-2", "jax": "issue-7"}, 2)


def test_a_thread_that_gh_may_have_cut_short_gets_a_note(tmp_path):
    listing = [{"number": count, "body": "", "comments": [{"body": "+1"}] * count} for count in (100, 101)]
    (tmp_path / "issues.json").write_text(json.dumps(listing))
    items = run_batch([tmp_path / "issues.json"], tmp_path / "out", Settings())["items"]
    assert ["gh issue view" in "".join(item["notes"]) for item in items] == [True, False]


@pytest.mark.parametrize(
    ("cause", "finished"), [("Failed to fetch: HTTP status 503", False), ("No solution found", True)]
)
def test_a_bisection_is_not_finished_while_a_download_fails(tmp_path, monkeypatch, cause, finished):
    def refuse(*_, **__):
        raise UsageError(f"Cannot install jax.\n{cause}")

    monkeypatch.setattr("jaxshrink.triage.versions.build_period", refuse)
    monkeypatch.setattr("jaxshrink.triage.versions.jax_releases", lambda *_: [Version("0.4.25")])
    finding, needs = reduced("", repro="raise KeyError('the bug')"), Header(None, ("jax",))
    _add_history(
        finding, Launcher(), BuiltEnvironment(Path(sys.executable), needs, []), (), Settings(versions=True)
    )
    store = Store(tmp_path)
    store.save(Item("a", ""), finding, "options")
    assert bool(store.finished("a", "options")) == finished
    assert (tmp_path / "items/a/repro.py").exists()
