"""Records the code that a worker ran, and tells later whether it has changed."""

import os
import platform
import site
import sys
import sysconfig
import time
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from kevbench.specs.method import MethodSpec
from kevbench.store.digests import digest_of, digest_of_file
from kevbench.store.records import DESCRIPTIVE_KEYS, Code

_PACKAGE = Path(__file__).resolve().parents[1]
_SITES = tuple(Path(folder).resolve() for folder in (*site.getsitepackages(), site.getusersitepackages()))
_LIBRARIES = (*_SITES, Path(sysconfig.get_path("stdlib")).resolve())

_ALWAYS_USED = ("numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "optuna")
# These come with one build of torch and not with another, and follow from its version.
_GPU_RUNTIMES = ("nvidia", "cuda", "triton")
_EDITED_DURING_THE_RUN = "edited during the run"
_files_read: set[str] = set()


@cache
def watch_files(folder: Path) -> None:
    """From now on, count the files that Python reads under `folder` as code: weights, say, or settings."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str) and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            path = os.path.abspath(arguments[0])  # noqa: PTH100, as resolve() would make every open slow
            if path.startswith(f"{folder}{os.sep}") and "__pycache__" not in path:
                _files_read.add(path)

    sys.addaudithook(note)


def loaded_code() -> Code:
    """Everything that this process has imported or read."""
    return _code_at(len(sys.modules), len(_files_read))


@lru_cache(maxsize=1)
def _code_at(*_counts: int) -> Code:
    modules = {name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if module}
    top_level = {
        name: Path(file) for name, file in modules.items() if isinstance(file, str) and "." not in name
    }
    installed = [name for name, file in top_level.items() if name != "kevbench" and _is_in(str(file), _SITES)]
    packages = {package for name in installed for package in _packages_by_module().get(name, ())}
    files = {file for file in modules.values() if isinstance(file, str)} | _files_read
    own = [
        Path(file).resolve() for file in files if _is_in(file, (_PACKAGE,)) or not _is_in(file, _LIBRARIES)
    ]
    return Code(
        python=platform.python_version(),
        packages={
            name: _loaded_version(name)
            for name in sorted(packages)
            if not name.lower().startswith(_GPU_RUNTIMES)
        },
        files={_file_name(path): _loaded_digest(path) for path in sorted(own) if path.is_file()},
    )


def differences(code: Code) -> list[str]:
    """How what ran then differs from what would run here and now."""
    versions = {"Python": code.python, **code.packages}
    now = {
        name: platform.python_version() if name == "Python" else package_version(name) for name in versions
    }
    paths = {name: _PACKAGE.parent / name for name in code.files}
    return [f"{name} {then}, not {now[name]}" for name, then in versions.items() if then != now[name]] + [
        f"another {name}"
        for name, path in paths.items()
        if not path.is_file() or digest_of_file(path) != code.files[name]
    ]


def user_files(code: Code) -> dict[Path, str]:
    """Return the digests of the user's files in `code`, without any that the run wrote, like a checkpoint."""
    return {
        Path(name): digest
        for name, digest in code.files.items()
        if Path(name).is_absolute() and (digest != _EDITED_DURING_THE_RUN or name.endswith(".py"))
    }


def edited_user_files(code: Code) -> list[Path]:
    """Return the user's files in `code` that now differ. One that is gone says nothing against a result."""
    digests = user_files(code)
    return [path for path in digests if path.is_file() and digest_of_file(path) != digests[path]]


def method_digest(method: MethodSpec) -> str:
    """Return a digest of the keys of `method` that can change its results."""
    keys = method.model_dump(mode="json", exclude={*DESCRIPTIVE_KEYS, "folder", "on", "pickled"})
    # The sampler draws parameters in the order in which they are written.
    return digest_of([keys, list(method.search), method.pickled])


def environment() -> dict[str, str]:
    """What two machines must agree on before cells are sent from one to the other."""
    source = digest_of([digest_of_file(path) for path in sorted(_PACKAGE.rglob("*.py"))])
    return {"Python": platform.python_version(), "kevbench": source} | {
        name: package_version(name) for name in _ALWAYS_USED
    }


_packages_by_module = cache(metadata.packages_distributions)


def package_version(package: str) -> str:
    """Return the version of the installed `package` as results record it, or "absent"."""
    return _version_in(package, _state_of_sites())


def _state_of_sites() -> tuple[float, ...]:
    """Changes when a package is installed or removed."""
    return tuple(folder.stat().st_mtime for folder in _SITES if folder.is_dir())


@cache
def _version_in(package: str, _state: tuple[float, ...]) -> str:
    try:
        found = metadata.distribution(package)
    except metadata.PackageNotFoundError:
        return "absent"
    # A package installed from a folder or from git can change and keep its version number.
    if found.read_text("direct_url.json"):
        return f"{found.version} ({digest_of(found.read_text('RECORD'))})"
    # The CPU and CUDA builds of one release differ only after the plus. The device is in a cell's key.
    return found.version.partition("+")[0]


_loaded_version = cache(package_version)


@cache
def _loaded_digest(path: Path) -> str:
    if psutil.Process().create_time() + 1 < path.stat().st_mtime <= time.time():
        return _EDITED_DURING_THE_RUN
    return digest_of_file(path)


@cache
def _is_in(file: str, folders: tuple[Path, ...]) -> bool:
    path = os.path.realpath(file)
    return any(path.startswith(f"{folder}{os.sep}") for folder in folders)


def _file_name(path: Path) -> str:
    return path.relative_to(_PACKAGE.parent).as_posix() if path.is_relative_to(_PACKAGE) else str(path)
