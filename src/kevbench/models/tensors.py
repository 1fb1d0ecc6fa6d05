"""Lets skops store an estimator that holds PyTorch modules, by turning their tensors into plain arrays."""

import io
import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle
import torch
from numpy.typing import NDArray

_ACTIVATIONS = ("elu", "gelu", "leaky_relu", "relu", "selu", "sigmoid", "silu", "softplus", "tanh")
_REPLACED = (
    torch.Tensor,
    torch.dtype,
    torch.device,
    torch.Generator,
    torch.optim.Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
)


@dataclass(eq=False)
class StoredTensor:
    """A tensor as data. A deep copy of this is the tensor again, on the CPU."""

    values: NDArray[Any]
    dtype: str
    is_parameter: bool

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        tensor = torch.tensor(self.values).to(_dtype(self.dtype))
        return torch.nn.Parameter(tensor, tensor.is_floating_point()) if self.is_parameter else tensor


@dataclass(eq=False)
class StoredDtype:
    """A tensor's type as data. A deep copy of this is the type again."""

    name: str

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.dtype:
        return _dtype(self.name)


def without_tensors(estimator: Any) -> Any:
    """Return a copy of `estimator` that skops can store. `copy.deepcopy` of that brings the tensors back.

    Devices become "cpu". Optimisers and schedulers are left out, since predicting needs none.
    """
    # Pickling, in memory only, is the standard way to visit everything that an object holds.
    replacements: dict[int, tuple[Any, Any]] = {}

    class Replacer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, held: Any) -> int | None:
            if not isinstance(held, _REPLACED):
                return None
            if id(held) not in replacements:
                replacements[id(held)] = held, _replacement(held)
            return id(held)

    class Restorer(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return replacements[key][1]

    buffer = io.BytesIO()
    Replacer(buffer).dump(estimator)
    buffer.seek(0)
    return Restorer(buffer).load() if replacements else estimator


def is_safe_torch_type(name: str) -> bool:
    """Return whether `name` is one of PyTorch's own layers, or of the functions that they hold."""
    module, _, short_name = name.rpartition(".")
    if module.startswith("torch.nn.modules."):
        layer = getattr(torch.nn, short_name, None) or getattr(torch.nn.modules.linear, short_name, None)
        return isinstance(layer, type) and issubclass(layer, torch.nn.Module) and layer.__module__ == module
    return module in ("torch.nn.functional", "torch._C._nn") and short_name in _ACTIVATIONS


def _replacement(held: Any) -> Any:
    if isinstance(held, torch.Tensor):
        plain = held.detach().cpu()
        # NumPy has no bfloat16.
        values = (plain.float() if plain.dtype == torch.bfloat16 else plain).numpy()
        return StoredTensor(values, str(held.dtype), isinstance(held, torch.nn.Parameter))
    if isinstance(held, torch.dtype):
        return StoredDtype(str(held))
    return "cpu" if isinstance(held, torch.device) else None


def _dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, name.removeprefix("torch."), None)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"'{name}' is not a type of tensor.")
    return dtype
