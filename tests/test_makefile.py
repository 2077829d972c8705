"""How make builds its environment, with scripts in place of Python so that nothing is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

# Like the real ones, its venv keeps an existing bin/python, and its pip refuses an old Python.
PYTHON = """#!{executable} -S
import pathlib, shutil, sys, types

option, word, *rest = sys.argv[1:]
if option == "-c":
    sys.version_info, sys.modules["pip"] = (3, {minor}), types.ModuleType("pip")
    exec(word)
    sys.exit()
print("3.{minor}", word, file=open("log", "a"))
if word == "venv":
    folder = pathlib.Path(rest[-1])
    if "--clear" in rest:
        shutil.rmtree(folder)
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    (folder / "pyvenv.cfg").touch()
    if not (folder / "bin/python").exists():
        shutil.copy(__file__, folder / "bin/python")
sys.exit(word == "pip" and {minor} < 11)
"""
BUILT = ["3.11 venv", "3.11 pip", "3.11 pytest"]


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "Makefile", "setup.cfg":
        shutil.copy(REPOSITORY / name, name)
    for name, minor in ("old", 10), ("new", 11):
        Path(name).write_text(PYTHON.format(executable=sys.executable, minor=minor))
        Path(name).chmod(0o755)


def make(python):
    """Run ``make test``, and return its errors and the modules that each Python ran."""
    Path("log").write_text("")
    # The variables of a make that runs these tests must not reach this one.
    options = {"env": {"PATH": os.environ["PATH"]}, "capture_output": True, "text": True}
    done = subprocess.run(["make", "test", f"PYTHON=./{python}"], **options)
    return done.stderr, Path("log").read_text().splitlines()


def test_too_old_a_python_is_refused_and_builds_nothing():
    errors, ran = make("old")
    assert "3.11 or later" in errors and not ran
    assert make("new") == ("", BUILT)


@pytest.mark.parametrize("installed", [False, True])
def test_an_environment_of_too_old_a_python_is_built_anew(installed):
    subprocess.run(["./old", "-m", "venv", ".venv"], check=True)
    if installed:
        Path(".venv/.test").touch()
    assert make("new") == ("", BUILT)


def test_an_environment_whose_python_is_gone_is_built_anew():
    make("new")
    Path(".venv/bin/python").unlink()
    Path(".venv/bin/python").symlink_to("removed")
    assert make("new") == ("", BUILT)


def test_a_good_environment_is_kept_whatever_python_is_named():
    make("new")
    assert make("old") == ("", ["3.11 pytest"])


def test_a_folder_that_is_no_environment_is_not_emptied():
    Path(".venv").mkdir()
    Path(".venv/notes").touch()
    assert make("new") == ("", BUILT)
    assert Path(".venv/notes").exists()
