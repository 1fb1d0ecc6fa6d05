"""Reads the usual contents of a skops file without importing skops.

Importing `skops.io` imports every module of scikit-learn, and PyTorch and Dask through them. That takes
several times as long as predicting a small table. Whatever is not understood here is left to skops.
"""

import io
import json
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator

Node = dict[str, Any]

_PROTOCOL = 2
_PLAIN_TYPES = {f"builtins.{kind.__name__}": kind for kind in (bool, float, int, str)}
_NUMPY_SCALARS = {f"numpy.{kind.__name__}": kind for kind in np.sctypeDict.values()}
_TREE = "sklearn.tree._tree.Tree"


class NeedsSkopsError(Exception):
    """The file holds something that only skops can judge or build."""


def read_usual_content(file: Path, is_known: Callable[[str], bool]) -> Any:
    """Return what the skops `file` holds, or raise `NeedsSkopsError`.

    It builds containers, arrays, scikit-learn's public estimators and their trees, and objects of the types
    whose names `is_known` accepts. No other module is imported, and no function is ever looked up.
    """
    with zipfile.ZipFile(file) as archive:
        schema = json.loads(archive.read("schema.json"))
        if schema["protocol"] != _PROTOCOL:
            raise NeedsSkopsError(f"protocol {schema['protocol']}")
        return _Reader(archive, is_known).build(schema)


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, is_known: Callable[[str], bool]) -> None:
        self._archive = archive
        self._is_known = cache(is_known)
        self._built: dict[int, Any] = {}

    def build(self, node: Node) -> Any:
        """Return the object that `node` describes. One that was held in two places is built once."""
        if node["__id__"] not in self._built:
            self._built[node["__id__"]] = self._new(node)
        return self._built[node["__id__"]]

    def _new(self, node: Node) -> Any:
        name = f"{node['__module__']}.{node['__class__']}"
        content: Any = node.get("content")
        match node["__loader__"], name:
            case "JsonNode", _:
                return json.loads(content)
            case "ListNode", "builtins.list":
                return list(map(self.build, content))
            case "TupleNode", "builtins.tuple":
                return tuple(map(self.build, content))
            case "DictNode", "builtins.dict":
                return self._dict(node)
            case "DictNode", "collections.OrderedDict":
                return OrderedDict(self._dict(node))
            case "TypeNode", _ if name in _PLAIN_TYPES:
                return _PLAIN_TYPES[name]
            case "NdArrayNode", "numpy.ndarray":
                return self._array(node)
            case "NdArrayNode", _ if name in _NUMPY_SCALARS:
                return self._array(node)[()]
            case "DTypeNode", "numpy.dtype":
                return self.build(content).dtype
            case "RandomStateNode", _:
                generator = np.random.RandomState()
                generator.set_state(self.build(content))
                return generator
            case "TreeNode", _ if name == _TREE:
                tree = self._class(node)(*self.build(node["__reduce__"]["args"]))
                return self._with_state(tree, content)
            case "ObjectNode", _:
                kind = self._class(node)
                return self._with_state(kind.__new__(kind), content)
        raise NeedsSkopsError(name)

    def _dict(self, node: Node) -> dict[Any, Any]:
        # JSON has turned every key into text.
        kinds = self.build(node["key_types"])
        if not all(kind in (int, str) for kind in kinds):
            raise NeedsSkopsError("a dict whose keys are not text or whole numbers")
        items = zip(kinds, node["content"].items(), strict=False)
        return {kind(key): self.build(value) for kind, (key, value) in items}

    def _array(self, node: Node) -> Any:
        if node["type"] == "numpy":
            return np.load(io.BytesIO(self._archive.read(node["file"])), allow_pickle=False)
        if len(self.build(node["shape"])) != 1:
            raise NeedsSkopsError("a table of objects")
        return np.fromiter(map(self.build, node["content"]), object)

    def _class(self, node: Node) -> Any:
        module = node["__module__"]
        name = node["__class__"]
        if self._is_known(f"{module}.{name}"):
            return getattr(import_module(module), name)
        return _public_estimator(module, name)

    def _with_state(self, instance: Any, content: Node | None) -> Any:
        state = None if content is None else self.build(content)
        if state is None:
            return instance
        if hasattr(instance, "__setstate__"):
            instance.__setstate__(state)
        else:
            vars(instance).update(state)
        return instance


def _public_estimator(module: str, name: str) -> Any:
    """The class is taken from a public package of scikit-learn, so a file cannot choose what is imported."""
    library, _, rest = module.partition(".")
    package = rest.partition(".")[0]
    if library == "sklearn" and package in sklearn.__all__ and not name.startswith("_"):
        found = vars(getattr(sklearn, package)).get(name)
        if isinstance(found, type) and issubclass(found, BaseEstimator) and found.__module__ == module:
            return found
    raise NeedsSkopsError(f"{module}.{name}")
