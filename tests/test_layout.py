"""The import rules between the packages, over Python and Cython alike."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {folder.name: folder for folder in [ROOT / "src" / "tailrace", *ROOT.glob("services/*/tailrace_*/")]}
ALLOWED = {
    "tailrace": set(),
    "tailrace_capture": {"tailrace"},
    "tailrace_router": {"tailrace"},
    "tailrace_writers": {"tailrace"},
    "tailrace_control": {"tailrace", "tailrace_capture", "tailrace_router", "tailrace_writers"},
}
PYTHON, CYTHON = {".py", ".pyi"}, {".pyx", ".pxd", ".pxi"}

_TEXT = re.compile(r"#[^\n]*|(\"\"\"|'''|\"|')(?:\\.|(?!\1).)*\1", re.DOTALL)
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+c?import\b|c?import[ \t]+([^\n;]+))", re.MULTILINE)


def python_imports(source: str) -> set[str]:
    """Top-level packages. A relative import cannot leave its own package, and counts as ""."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append("." * node.level + (node.module or ""))
    return {module.partition(".")[0] for module in modules}


def cython_imports(source: str) -> set[str]:
    code = _TEXT.sub("", source).replace("\\\n", " ")
    modules = [module for origin, names in _IMPORT.findall(code) for module in (origin or names).split(",")]
    return {module.split()[0].partition(".")[0] for module in modules}


def violations(package: str, folder: Path) -> list[str]:
    forbidden = ALLOWED.keys() - ALLOWED[package] - {package}
    found = []
    for path in sorted(folder.rglob("*")):
        if path.suffix in PYTHON | CYTHON:
            imports = python_imports if path.suffix in PYTHON else cython_imports
            names = sorted(imports(path.read_text("utf-8")) & forbidden)
            found += [f"{path.relative_to(folder)} imports {name}" for name in names]
    return found


def test_every_package_has_a_rule() -> None:
    assert PACKAGES.keys() == ALLOWED.keys()


@pytest.mark.parametrize("package", ALLOWED)
def test_package_imports_only_what_it_may(package: str) -> None:
    assert violations(package, PACKAGES[package]) == []


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.py", "def f():\n    import os, tailrace_router.order as order"),
        ("a.pyi", "from tailrace_router import (\n    order,\n)"),
        ("a.pyx", "from tailrace_router.frames cimport (\n    pack,\n)"),
        ("a.pyx", "cdef int f():\n    if True: import os, \\\n tailrace_router"),
        ("a.pyx", "x = '#'; import tailrace_router  # it's late"),
        ("a.pxd", "cimport cython as c, tailrace_router.frames"),
    ],
)
def test_a_forbidden_import_is_found(tmp_path: Path, name: str, source: str) -> None:
    (tmp_path / name).write_text(source)
    assert violations("tailrace_capture", tmp_path) == [f"{name} imports tailrace_router"]


@pytest.mark.parametrize("name", ["a.py", "a.pyx"])
def test_comments_and_strings_are_not_imports(tmp_path: Path, name: str) -> None:
    (tmp_path / name).write_text('"""\nimport tailrace_router\n"""\nfrom . import b  # never: import tailrace_router')
    assert violations("tailrace_capture", tmp_path) == []
