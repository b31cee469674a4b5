import fcntl
import os
import subprocess
import sys
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from packaging.version import Version

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments import (
    Header,
    borrowing,
    build,
    cache_folder,
    choose_interpreter,
    find_release,
    read_header,
    without_header,
    write_header,
)
from jaxshrink.execute.environments.cache import prune
from jaxshrink.execute.environments.pins import companions, pins_for
from jaxshrink.execute.environments.uv import uv
from jaxshrink.execute.session import Log, Options, Progress
from jaxshrink.recording import environment
from jaxshrink.recording.inputs import Script

SMALL = Header(None, ("six==1.16.0",))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXSHRINK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")


@pytest.fixture
def without_jax(tmp_path):
    venv.create(tmp_path / "bare env", symlinks=True)
    return tmp_path / "bare env"


def six_version(python):
    return subprocess.check_output([python, "-c", "import six; print(six.__version__)"], text=True).strip()


@pytest.mark.parametrize(
    "header",
    [
        Header(">=3.11", ("jax==0.8.0", 'numpy; python_version < "3.12"')),
        Header(None, ()),
        Header("==3.12.*", tuple(f"package-{n}==1.0" for n in range(12))),
    ],
)
def test_a_header_reads_back_as_written(header):
    text = write_header(header) + "# A comment.\nimport jax\n"
    assert read_header(text) == header
    assert without_header(text) == "# A comment.\nimport jax\n"
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("change", [("\n", " \n"), ("\n", "\n\n"), ("# ", "#"), ("# ", "#\xa0")])
def test_a_header_that_copying_has_changed_still_counts(change):
    text = write_header(SMALL).replace(*change) + "import six\n"
    assert (read_header(text), without_header(text).strip()) == (SMALL, "import six")


@pytest.mark.parametrize(
    "line",
    [
        "dependencies = [",
        'dependencies = "jax"',
        'dependencies = ["-e ."]',
        'requires-python = "3"',
        "\ncode",
    ],
)
def test_a_broken_header_is_a_usage_error(line):
    with pytest.raises(UsageError, match="header is not valid"):
        read_header(f"# /// script\n# {line}\n# ///\n")


def resolved(folder, requirements):
    """What uv would install on Linux. It reads only the packages' metadata."""
    (folder / "requirements.in").write_text("\n".join(requirements))
    machine = ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_28"]
    return uv("pip", "compile", "--no-build", *machine, folder / "requirements.in")


@pytest.mark.parametrize(("version", "cudnn"), [("0.4.25", 8), ("0.4.28", 8), ("0.4.30", 9)])
def test_the_pins_of_a_cuda_plugin_bring_the_libraries_that_it_was_built_for(tmp_path, version, cudnn):
    pins = pins_for({"jax": version, "jaxlib": f"{version}+cuda12"})
    assert f"nvidia-cudnn-cu12=={cudnn}." in resolved(tmp_path, pins)


def test_another_release_gets_the_device_packages_that_fit_it(tmp_path):
    def on(release, plugin):
        others = companions(Header(None, (plugin,)), Version(release))
        return resolved(tmp_path, [f"jax=={release}", f"jaxlib<={release}", *others])

    assert "nvidia-cudnn-cu12==8." in on("0.4.26", "jax-cuda12-plugin[with-cuda]==0.8.0")
    assert "jax-rocm7-plugin==0.9.2.post" in on("0.9.2", "jax-rocm7-plugin==0.10.2")


def test_a_build_that_is_not_on_pypi_is_not_pinned_as_one_that_is():
    assert pins_for({"jaxlib": "0.4.28+rocm611"}) == ("jaxlib==0.4.28+rocm611",)
    pins = pins_for({"jax": "0.8.1.dev20251101+1a2b3c", "libtpu": "0.0.28.dev20251101+nightly"})
    table = read_header(write_header(Header(None, pins))).uv_table
    assert "ml-oss-artifacts-published/jax/simple" in table and "libtpu_releases.html" in table


def test_concurrent_builds_share_one_environment():
    builds = []
    with ThreadPoolExecutor() as pool:
        pythons = set(pool.map(lambda _: build(SMALL, on_build=lambda: builds.append(1)), range(3)))
    assert len(builds) == 1
    assert [six_version(python) for python in pythons] == ["1.16.0"]


def test_the_cache_works_where_a_lock_must_fit_the_files_mode(monkeypatch):
    """NFS turns `flock` into a lock on all of the file's bytes, for which `lockf` is a stand-in."""
    monkeypatch.setattr(fcntl, "flock", fcntl.lockf)
    with borrowing():
        assert six_version(build(SMALL)) == "1.16.0"
    assert len(prune(0)) == 1


def test_a_half_finished_environment_is_built_again():
    home = build(SMALL).parents[1]
    (home / "ready").unlink()
    next(home.rglob("six.py")).unlink()
    assert six_version(build(SMALL)) == "1.16.0"


def test_unpinned_packages_are_as_of_the_date():
    assert six_version(build(Header(None, ("six",)), as_of="2020-12-01")) == "1.15.0"


def index_with_six(folder, version):
    """A package index in a folder, whose `six` no other index has."""
    (folder / "six").mkdir(parents=True)
    name = f"six-{version}-py3-none-any.whl"
    (folder / "six" / "index.html").write_text(f'<a href="{name}">{name}</a>')
    with zipfile.ZipFile(folder / "six" / name, "w") as wheel:
        wheel.writestr("six.py", f"__version__ = {version!r}")
        for file, text in [
            ("METADATA", f"Metadata-Version: 2.1\nName: six\nVersion: {version}\n"),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
            ("RECORD", ""),
        ]:
            wheel.writestr(f"six-{version}.dist-info/{file}", text)
    return folder.as_uri()


def test_a_scripts_uv_table_decides_what_is_installed(tmp_path):
    index_with_six(tmp_path / "index", "77.0")
    for setting, version in [
        ('exclude-newer = "2020-12-01T00:00:00Z"', "1.15.0"),
        ('index = [{url = "index"}]', "77.0"),
        ('find-links = ["index/six"]', "77.0"),
        ('sources.six.path = "index/six/six-77.0-py3-none-any.whl"', "77.0"),
    ]:
        text = f'# /// script\n# dependencies = ["six"]\n# [tool.uv]\n# {setting}\n# ///\n'
        assert six_version(build(read_header(text, tmp_path))) == version


def test_pips_mirror_is_used_unless_uv_has_its_own(tmp_path, monkeypatch):
    first, second, third = (index_with_six(tmp_path / version, version) for version in ("7", "8", "9"))
    for name in ("PIP_INDEX_URL", "PIP_CONFIG_FILE", "UV_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "pip").mkdir()
    (tmp_path / "pip" / "pip.conf").write_text(f"[global]\nindex_url = {first}\n")
    assert six_version(build(Header(None, ("six>=7",)))) == "7"
    monkeypatch.setenv("PIP_INDEX_URL", second)
    assert str(find_release("six>=8").version) == "8"
    table = f'[[tool.uv.index]]\nurl = "{first}"\ndefault = true\n'
    assert six_version(build(Header(None, ("six",), table))) == "7"
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv" / "uv.toml").write_text(f'[[index]]\nurl = "{third}"\ndefault = true\n')
    assert six_version(build(Header(None, ("six",)))) == "9"
    (tmp_path / "uv" / "uv.toml").unlink()
    (tmp_path / "pip" / "pip.conf").write_text(f"index-url = {first}\n")
    with pytest.raises(UsageError, match="pip's settings"):
        build(SMALL)


def test_an_impossible_pin_gives_its_cause_in_two_lines():
    with pytest.raises(UsageError, match=r"no version of six==0\.0\.77") as caught:
        build(Header(None, ("six==0.0.77",)))
    assert len(str(caught.value).splitlines()) == 2


def test_a_release_has_its_version_and_the_time_of_its_upload():
    release = find_release("six>1.15.0", lowest=True)
    assert (str(release.version), f"{release.uploaded:%F %Z}") == ("1.16.0", "2021-05-05 UTC")
    assert find_release("six==0.0.77") is None


def test_the_cache_is_in_the_usual_folder_unless_one_is_named(tmp_path, monkeypatch):
    assert cache_folder() == tmp_path / "cache"
    monkeypatch.delenv("JAXSHRINK_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    assert cache_folder() == tmp_path / "caches" / "jaxshrink"
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    assert cache_folder() == tmp_path / usual / "jaxshrink"


def six(version):
    return build(Header(None, (f"six=={version}",)))


def cache_command(*options):
    command = [sys.executable, "-m", "jaxshrink", "cache", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_full_cache_loses_its_least_recently_used_environment(monkeypatch):
    with borrowing():
        first, second = six("1.14.0"), six("1.15.0")
        six("1.14.0")
    size = int((first.parents[1] / "size").read_text())
    monkeypatch.setenv("JAXSHRINK_CACHE_GB", str(2.5 * size / 1e9))
    third = six("1.16.0")
    assert [python.exists() for python in (first, second, third)] == [True, False, True]


def test_the_cache_command_lists_and_prunes_all_but_what_is_in_use():
    with borrowing():
        idle = six("1.15.0")
    busy = six("1.16.0")
    listing = cache_command().stdout
    assert all(word in listing for word in (idle.parents[1].name, "six", "holds 2 environments"))
    pruned = cache_command("--prune", "0").stdout
    assert ("Removed 1 environment " in pruned, "in use" in pruned) == (True, True)
    assert (idle.exists(), six_version(busy)) == (False, "1.16.0")


@pytest.mark.parametrize("limit", ["lots", "-1", "nan"])
def test_a_bad_cache_limit_is_a_usage_error(limit, monkeypatch):
    monkeypatch.setenv("JAXSHRINK_CACHE_GB", limit)
    with pytest.raises(UsageError, match="JAXSHRINK_CACHE_GB"):
        build(SMALL)


def test_python_option_wins_over_the_header_and_keeps_its_symlink():
    chosen = choose_interpreter(sys.executable, SMALL)
    assert (chosen.path, chosen.why) == (Path(sys.executable), "from --python")


def test_a_wrong_python_option_names_the_cause(without_jax, tmp_path):
    (tmp_path / "notes.txt").touch()
    for python, cause in [
        (without_jax, "has no JAX"),
        (without_jax / "bin" / "python", "has no JAX"),
        (tmp_path / "absent", "does not exist"),
        (tmp_path / "notes.txt", "is not an interpreter"),
        ("true", "does not run as Python"),
    ]:
        with pytest.raises(UsageError, match=cause):
            choose_interpreter(str(python), None)


def test_falls_back_from_the_active_environment_to_path_to_its_own(without_jax, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert choose_interpreter(None, None).why == "the active environment"
    monkeypatch.setenv("VIRTUAL_ENV", str(without_jax))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    assert choose_interpreter(None, None).why == "python on PATH"
    monkeypatch.setenv("PATH", str(without_jax / "bin"))
    assert choose_interpreter(None, None).why == "jaxshrink's own"


def test_threads_can_all_be_the_first_to_call_uv():
    program = """if True:
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        from jaxshrink.execute.environments.uv import uv
        together = threading.Barrier(8)
        sys.setswitchinterval(1e-6)
        def call(_):
            together.wait()
            return uv("--version")
        print(*set(ThreadPoolExecutor(8).map(call, range(8))))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).startswith("uv ")


def test_a_path_in_a_header_starts_at_the_scripts_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "choose_interpreter", lambda python, header, on_build: header)
    path = tmp_path / "elsewhere" / "failing.py"
    text = '# /// script\n# [tool.uv]\n# find-links = ["wheels"]\n# ///\n'
    options, log = Options(str(path)), Log(Progress(), private=False)
    header = environment.interpreter_for_script(options, Script(path, text), log)
    assert str(path.parent / "wheels") in header.uv_table
