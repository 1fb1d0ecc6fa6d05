"""Turns the import paths that specs hold into objects."""

import importlib
import importlib.util
import sys
from collections import defaultdict
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from kevbench.errors import InputError, suggestion

# Released task files, results and models hold import paths. These modules have moved since.
_MOVED_MODULES = {
    "kevbench.tracks.bursts.noise": "kevbench.tracks.bursts.injections",
    "kevbench.tracks.compact.features": "kevbench.tracks.compact.photons",
    "kevbench.tracks.compact.monitor_reader": "kevbench.tracks.compact.monitors",
    "kevbench.tracks.own.series": "kevbench.userdata.series",
    "kevbench.tracks.own.table": "kevbench.userdata.table",
    "kevbench.tracks.sources.reader": "kevbench.tracks.sources.catalogue",
    "kevbench.tracks.states.features": "kevbench.tracks.states.outbursts",
    "kevbench.tracks.states.maxi": "kevbench.tracks.states.labelled",
    "kevbench.tracks.variability.timeline": "kevbench.tracks.variability.reader",
}
# For each user's folder: the modules imported from it, each with its file and the time of its last edit.
_imported: dict[Path, dict[str, tuple[Path, int]]] = defaultdict(dict)


def migrate_import_path(import_path: str) -> str:
    """Return where the object that a stored `import_path` names is found today."""
    module_name, _, name = import_path.replace(":", ".").rpartition(".")
    return f"{_MOVED_MODULES[module_name]}:{name}" if module_name in _MOVED_MODULES else import_path


def load_object(import_path: str, folder: Path | None) -> Any:
    """The object named `module:name` or `module.name`. Modules in `folder` come before installed ones."""
    module_name, _, name = import_path.replace(":", ".").rpartition(".")
    if folder is not None:
        _forget_if_edited(folder)
        _prefer(folder, import_path)
    known_before = set(sys.modules)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(_missing(import_path, error.name)) from None
    if folder is not None:
        _remember(folder, sys.modules.keys() - known_before)
    if not hasattr(module, name):
        public = (known for known in dir(module) if not known.startswith("_"))
        raise InputError(f"Module {module_name} has no '{name}'. {suggestion(name, public)}")
    return getattr(module, name)


def module_origin(import_path: str, folder: Path | None) -> Path:
    """Where the top-level module of `import_path` lies, found without running it."""
    top = _top_level(import_path)
    found = PathFinder.find_spec(top, [str(folder), *sys.path] if folder else None)
    if found is None and top != "__main__":
        found = importlib.util.find_spec(top)
    if found is None:
        raise InputError(_missing(import_path, top))
    if found.origin in ("built-in", "frozen"):
        return Path(sys.executable)
    return Path(found.origin or next(iter(found.submodule_search_locations or ()))).resolve()


def _remember(folder: Path, module_names: set[str]) -> None:
    for name in module_names:
        file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
        top = _top_level(name)
        if file == folder / f"{top}.py" or file.is_relative_to(folder / top):
            _imported[folder][name] = file, file.stat().st_mtime_ns


def _forget_if_edited(folder: Path) -> None:
    """In a notebook, Python would keep to a module as it was when the first run imported it."""
    files = _imported[folder].values()
    if any(file.is_file() and file.stat().st_mtime_ns != edited for file, edited in files):
        for name in _imported.pop(folder):
            sys.modules.pop(name, None)


def _prefer(folder: Path, import_path: str) -> None:
    if str(folder) in sys.path:
        sys.path.remove(str(folder))
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    top = _top_level(import_path)
    loaded = getattr(sys.modules.get(top), "__file__", None)
    wanted = module_origin(import_path, folder)
    if loaded and Path(loaded).resolve() != wanted:
        raise InputError(f"Two modules are named '{top}': {wanted} and {loaded}. Rename the first.")


def _top_level(import_path: str) -> str:
    return import_path.replace(":", ".").partition(".")[0]


def _missing(import_path: str, module: str | None) -> str:
    return (
        f"Cannot load {import_path}: there is no module '{module}'. "
        "Install it, or put its file beside the TOML that names it."
    )
