"""Stand-ins for PyTorch's objects, and which of its types a saved model may hold."""

import copyreg
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn.utils import parametrize

_ONLY_FOR_TRAINING = (
    torch.Generator,
    torch.amp.GradScaler,
    torch.optim.Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
    torch.utils.data.DataLoader,
)
_OTHER_SAFE_TYPES = (
    "torch.Size",
    "torch.nn.utils.spectral_norm.SpectralNorm",
    "torch.nn.utils.weight_norm.WeightNorm",
    "torch.optim.swa_utils.AveragedModel",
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


def torch_stand_in(held: Any) -> tuple[Any, ...] | None:
    """Return what to store for `held`, as `__reduce__` would give it, or None if it can stay as it is.

    Devices become "cpu". Optimisers and the like become None, since predicting needs none.
    """
    if isinstance(held, torch.Tensor):
        plain = held.detach().cpu()
        # NumPy has no bfloat16.
        values = (plain.float() if plain.dtype == torch.bfloat16 else plain).numpy()
        return StoredTensor, (values, str(held.dtype), isinstance(held, torch.nn.Parameter))
    if isinstance(held, torch.dtype):
        return StoredDtype, (str(held),)
    if isinstance(held, torch.device):
        return str, ("cpu",)
    if isinstance(held, _ONLY_FOR_TRAINING):
        return type(None), ()
    if isinstance(held, torch.nn.Module) and parametrize.is_parametrized(held):
        return _plain_layer(held)
    return None


def is_safe_torch_type(name: str) -> bool:
    """Return whether `name` is one of PyTorch's own layers or optimisers, or a function of tensors alone."""
    module, _, short_name = name.rpartition(".")
    if name in _OTHER_SAFE_TYPES:
        return True
    if short_name.startswith("_"):
        return False
    if module == "torch":
        # This leaves out `torch.load` and `torch.from_file`, which no tensor has as a method.
        return hasattr(torch.Tensor, short_name) and hasattr(torch._C._VariableFunctions, short_name)
    homes = (torch.nn, torch.nn.modules.linear, torch.nn.functional, torch._C._nn, torch.optim)
    return module.startswith(("torch.nn.", "torch._C._nn", "torch.optim.")) and any(
        getattr(getattr(home, short_name, None), "__module__", None) == module for home in homes
    )


def _plain_layer(layer: Any) -> tuple[Any, ...]:
    """A layer under `weight_norm` or the like has a class made for it alone, so it is stored without."""
    weights = {name: torch.nn.Parameter(getattr(layer, name).detach()) for name in layer.parametrizations}
    state = vars(layer) | {
        "_parameters": layer._parameters | weights,
        "_modules": {name: part for name, part in layer._modules.items() if name != "parametrizations"},
        "_load_state_dict_pre_hooks": {},
    }
    plain_class = parametrize.type_before_parametrizations(layer)
    return copyreg._reconstructor, (plain_class, object, None), state  # type: ignore[attr-defined]


def _dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, name.removeprefix("torch."), None)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"'{name}' is not a type of tensor.")
    return dtype
