"""Compiles the Cython kernels beside their sources: as the wheel's build hook, or `python hatch_build.py [PYX...]`.

A kernel is rebuilt when its source, anything that it cimports, the tools or the flags have changed. CC, CFLAGS,
CPPFLAGS and LDFLAGS are honoured.
"""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from Cython.Build.Dependencies import DependencyTree
from Cython.Compiler.Main import Context
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parent
ROOTS = [ROOT / "src", *sorted((ROOT / "services").iterdir())]
DIRECTIVES = {"language_level": 3, "cdivision": True}
FLAGS = ["-O2", "-g0", "-fwrapv", "-DNDEBUG"]
if platform.machine() != "x86_64":  # compute as x86-64 does: Arm's char may be unsigned, and its compilers fuse floats
    FLAGS += ["-fsigned-char", "-ffp-contract=off"]
VARIABLES = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LDSHARED")

BUILD = ROOT / "build"
SUFFIX: str = sysconfig.get_config_var("EXT_SUFFIX")
WORKER = "--worker"


def all_kernels() -> list[Path]:
    return [source for root in ROOTS for source in sorted(root.rglob("*.pyx"))]


def module_name(source: Path) -> str:
    root = next(root for root in ROOTS if source.is_relative_to(root))
    return ".".join(source.relative_to(root).with_suffix("").parts)


def library_of(source: Path) -> Path:
    return source.with_name(source.stem + SUFFIX)


def stamp_of(source: Path) -> Path:
    """Holds the fingerprint that the library was built from."""
    return BUILD / "stamps" / f"{module_name(source)}{SUFFIX}.sha256"


def fingerprint(source: Path) -> str:
    """Contents rather than times, which a checkout or an unpacked archive does not keep in order."""
    context = Context([str(root) for root in ROOTS], {})  # type: ignore[no-untyped-call]
    tree = DependencyTree(context, quiet=True)  # type: ignore[no-untyped-call]
    files = {Path(name).resolve() for name in tree.all_dependencies(str(source))}  # type: ignore[no-untyped-call]
    files |= {header for file in files for header in file.parent.glob("*.h")}
    tools = (
        sys.version,
        metadata.version("Cython"),
        DIRECTIVES,
        FLAGS,
        [os.environ.get(name, "") for name in VARIABLES],
    )
    contents = [file.read_bytes() for file in sorted(files) if file.is_relative_to(ROOT)]
    return hashlib.sha256(repr((tools, contents)).encode()).hexdigest()


def is_stale(source: Path) -> bool:
    stamp = stamp_of(source)
    return not (library_of(source).exists() and stamp.exists() and stamp.read_text() == fingerprint(source))


def check_tools() -> None:
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if not shutil.which(compiler):
        sys.exit(
            f"Tailrace's kernels need a C compiler, and {compiler} was not found.\n"
            "  fix: install one (apt install build-essential, dnf install gcc, or xcode-select --install), "
            "or name yours in CC"
        )
    header = Path(sysconfig.get_path("include"), "Python.h")
    if not header.exists():
        python = f"python{sysconfig.get_python_version()}"
        sys.exit(
            f"Tailrace's kernels need Python's headers, and {header} was not found.\n"
            f"  fix: apt install {python}-dev, or dnf install {python}-devel"
        )


def compile_here(source: Path) -> None:
    """The library is replaced in one step, so a process that has the old one loaded is not disturbed."""
    stamp, inputs = stamp_of(source), fingerprint(source)
    flags = FLAGS + shlex.split(os.environ.get("CFLAGS", ""))  # the user's come last, and so win
    extension = Extension(module_name(source), [os.path.relpath(source)], extra_compile_args=flags)
    modules = cythonize(  # type: ignore[no-untyped-call]
        [extension],
        build_dir=str(BUILD),
        include_path=[str(root) for root in ROOTS],
        compiler_directives=DIRECTIVES,
        force=True,
        quiet=True,
    )
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        command = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
        command.build_lib = command.build_temp = scratch
        command.ensure_finalized()
        command.run()
        stamp.unlink(missing_ok=True)
        Path(command.get_ext_fullpath(extension.name)).replace(library_of(source))
    stamp.write_text(inputs)


def compile_in_worker(source: Path) -> bool:
    """Cython is not thread-safe, so each kernel gets a process. Its output is printed in one piece."""
    sys.stderr.write(f"compiling {source.relative_to(ROOT)}\n")
    argv = [sys.executable, str(ROOT / "hatch_build.py"), WORKER, str(source)]
    worker = subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    sys.stderr.write(worker.stdout.decode(errors="replace"))
    return worker.returncode == 0


def compile_kernels(sources: list[Path]) -> list[Path]:
    """Build the kernels that are out of date, side by side, and return the paths of all their libraries."""
    if stale := [source for source in sources if is_stale(source)]:
        check_tools()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            outcomes = list(pool.map(compile_in_worker, stale))
        if failed := [module_name(source) for source, ok in zip(stale, outcomes, strict=True) if not ok]:
            sys.exit(f"could not compile {', '.join(failed)}")
    return [library_of(source) for source in sources]


class KernelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        libraries = compile_kernels(all_kernels())
        build_data.update(pure_python=False, infer_tag=True)
        if version != "editable":
            build_data["artifacts"] += [f"/{library.relative_to(ROOT)}" for library in libraries]
            build_data["force_include"][str(ROOT / "schemas")] = "tailrace/schemas"
            build_data["force_include"][str(ROOT / "deploy" / "k8s")] = "tailrace_control/k8s/packaged"


def main(arguments: list[str]) -> None:
    if arguments[:1] == [WORKER]:
        compile_here(Path(arguments[1]))
        return
    kernels = all_kernels()
    if unknown := [name for name in arguments if Path(name).resolve() not in kernels]:
        sys.exit(f"not a .pyx file under src/ or services/: {', '.join(unknown)}")
    compile_kernels([Path(name).resolve() for name in arguments] or kernels)


if __name__ == "__main__":
    main(sys.argv[1:])
