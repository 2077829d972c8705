"""The package as a whole: what importing costs, which way imports point, and its examples."""

import ast
import configparser
import doctest
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import sklearn_causal

SOURCE, REPOSITORY = Path(sklearn_causal.__file__).parent, Path(__file__).parent.parent
FLOORS = [
    {"inspection"},
    {"feature_selection"},
    {"neural_network"},
    {"survival"},
    {"schedules"},
    {"trajectories"},
    {"linear_model"},
    {"_causal_penalty", "_verdicts"},
    {"detection"},
    {"preprocessing", "metrics", "datasets"},
    {"_training"},
    {"_weak_confounders"},
    {"_baseline", "_schedule"},
    {"_propensity", "_hazard", "_surface"},
    {"_cohort", "_families", "_regression"},
    {"_validation", "_missing", "_asking", "_serial"},
    {"_events"},
    {"_tabular", "_layout", "_base", "_migrations", "exceptions"},
    {"_jobs", "_numba", "_parts", "_typing", "_underflow", "_unwrap"},
]
PUBLIC = {
    name: getattr(module, name)
    for package in sorted(set.union(*FLOORS))
    if not package.startswith("_")
    for module in [importlib.import_module(f"sklearn_causal.{package}")]
    for name in module.__all__
    if not name.endswith("_scorer")
}


def test_heavy_libraries_load_only_when_needed():
    script = (
        "import sys, sklearn_causal\n"
        "assert not {'torch', 'numba', 'sklearn'} & set(sys.modules)\n"
        "from sklearn_causal import datasets, inspection, metrics, preprocessing\n"
        "from sklearn_causal import CausalityDetector, CausalLassoClassifier, causal_scores\n"
        "assert not {'torch', 'matplotlib'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_data_file_is_packaged():
    settings = configparser.ConfigParser()
    settings.read(REPOSITORY / "setup.cfg")
    patterns = settings["options.package_data"]["sklearn_causal"].split()
    packaged = {path for pattern in patterns for path in SOURCE.glob(pattern)}
    files = {path for path in SOURCE.rglob("[!.]*.*") if "__pycache__" not in path.parts}
    assert packaged == {path for path in files if path.suffix != ".py"}


def test_imports_point_down():
    floor = {package: k for k, packages in enumerate(FLOORS) for package in packages}
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        parts = path.relative_to(SOURCE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                target = (node.module or node.names[0].name).split(".")[0]
                assert floor[target] >= floor[parts[0]], f"{path.name} imports {target}"


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_docstring_has_an_example_that_runs(name):
    tests = doctest.DocTestFinder().find(PUBLIC[name], name, module=False)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert ">>>" in inspect.getdoc(PUBLIC[name])
    assert not any(runner.run(test).failed for test in tests)


def test_the_api_page_lists_every_public_name():
    assert set(PUBLIC) <= set((REPOSITORY / "doc/api.rst").read_text().split())


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in sorted(REPOSITORY.glob("doc/user_guide/*.rst"))
        # "make doc" runs the slow pages, which the Makefile names.
        if ">>>" in page.read_text() and page.name not in (REPOSITORY / "Makefile").read_text()
    ],
    ids=lambda page: page.stem,
)
def test_the_guides_examples_run(page):
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert not doctest.testfile(str(page), module_relative=False, optionflags=options).failed
