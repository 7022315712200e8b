"""Compiles the Cython kernels beside their sources: as the wheel's build hook, or `python hatch_build.py [PYX...]`."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

ROOT = Path(__file__).resolve().parent
ROOTS = [ROOT / "src", *sorted((ROOT / "services").iterdir())]
DIRECTIVES = {"language_level": 3, "cdivision": True}


def module_name(source: Path) -> str:
    root = next(root for root in ROOTS if source.is_relative_to(root))
    return ".".join(source.relative_to(root).with_suffix("").parts)


def compile_kernels(sources: list[Path]) -> list[Path]:
    """Build the kernels that are out of date, and return the paths of all their libraries."""
    extensions = [
        Extension(module_name(source), [os.path.relpath(source)], extra_compile_args=["-O2", "-g0"])
        for source in sources
    ]
    include_path = [str(root) for root in ROOTS]
    modules = cythonize(  # type: ignore[no-untyped-call]
        extensions, build_dir=str(ROOT / "build"), include_path=include_path, compiler_directives=DIRECTIVES, quiet=True
    )
    package_dir = {package.name: str(package) for root in ROOTS for package in root.glob("tailrace*")}
    command = Distribution({"ext_modules": modules, "package_dir": package_dir}).get_command_obj("build_ext")
    with tempfile.TemporaryDirectory() as objects:
        command.build_lib = str(ROOT / "build" / "lib")
        command.build_temp = objects
        command.inplace = True
        command.parallel = os.cpu_count()
        command.ensure_finalized()
        command.run()
    return [Path(command.get_ext_fullpath(module.name)) for module in modules]


def all_kernels() -> list[Path]:
    return [source for root in ROOTS for source in sorted(root.rglob("*.pyx"))]


class KernelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        libraries = compile_kernels(all_kernels())
        build_data.update(pure_python=False, infer_tag=True)
        if version != "editable":
            build_data["artifacts"] += [f"/{library.relative_to(ROOT)}" for library in libraries]
            build_data["force_include"][str(ROOT / "schemas")] = "tailrace/schemas"


if __name__ == "__main__":
    compile_kernels([Path(name).resolve() for name in sys.argv[1:]] or all_kernels())
