from pathlib import Path

import pytest

from jaxshrink.errors import UsageError
from jaxshrink.triage.items import find_items
from jaxshrink.triage.launcher import write_files

CORPUS = Path(__file__).parents[2] / "corpus"


def items_in(folder, files, **options):
    write_files(folder, {name: text.encode() for name, text in files.items()})
    return {item.name: item for item in find_items([folder], folder / "out", **options)}


def test_the_corpus_is_its_cases_and_nothing_else(tmp_path):
    items = find_items([CORPUS], tmp_path)
    assert [item.name for item in items] == sorted(case.name for case in (CORPUS / "cases").iterdir())
    assert not any(item.problem or "smallest.py" in item.files for item in items)


def test_a_scripts_modules_and_data_travel_with_it_and_are_no_items(tmp_path):
    files = {
        "train.py": "import numpy, layers\nfrom util.io import x\nopen('config.json'); open(f'{x}.npy')",
        "layers.py": "open('data/a.txt')",
        "util/io.py": "x = 1",
        "config.json": "{}",
        "1.npy": "",
        "data/a.txt": "",
        "other.py": "",
        "README.md": "",
        "out/items/old/repro.py": "",
    }
    items = items_in(tmp_path, files)
    assert sorted(items) == ["other", "train"]
    assert set(items["train"].files) == set(files) - {"other.py", "README.md", "out/items/old/repro.py"}


def test_a_neighbour_that_only_shares_a_name_or_a_suffix_is_still_an_item(tmp_path):
    files = {"a.py": "from jax.lax import scan\nopen(name + '.txt')", "scan.py": "", "bug.txt": ""}
    assert sorted(items_in(tmp_path, files)) == ["a", "bug", "scan"]


def test_a_subfolder_with_an_underscore_holds_no_items_but_still_travels(tmp_path):
    items = items_in(tmp_path / "_in", {"a.py": "import _util.io", "_util/io.py": "", "_drafts/b.py": ""})
    assert {name: list(item.files) for name, item in items.items()} == {"a": ["a.py", "_util/io.py"]}


def test_names_are_distinct_and_safe_for_folders(tmp_path):
    issues = '[{"number": "../../x", "body": ""}]'
    items = items_in(tmp_path, {"a/bug.py": "", "b/Bug.md": "", "gh.json": issues})
    assert sorted(items) == ["Bug-2", "bug", "issue-..-..-x"]


def test_an_unreadable_file_is_one_item_with_a_problem(tmp_path):
    items = items_in(tmp_path, {"a.ipynb": "{", "c/case.toml": "env = 1", "d.py": ""})
    assert {name: bool(item.problem) for name, item in items.items()} == {"a": True, "c": True, "d": False}


def test_an_untrusted_case_brings_no_variables_options_or_links(tmp_path):
    write_files(tmp_path, {"private.txt": b"private"})
    case = write_files(tmp_path / "in" / "c", {})
    (case / "data.txt").symlink_to(tmp_path / "private.txt")
    files = {"c/case.toml": "options = ['--x']\n[env]\nA = 'b'", "c/failing.py": "open('data.txt')"}
    item = items_in(tmp_path / "in", files, trusted=False)["c"]
    assert (list(item.files), item.env, item.options) == (["failing.py"], {}, ())


def test_a_missing_or_empty_folder_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        find_items([tmp_path / "absent"], tmp_path)
    with pytest.raises(UsageError, match="No script"):
        find_items([tmp_path], tmp_path / "out")
