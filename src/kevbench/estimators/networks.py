"""Networks on light-curve windows, as one scikit-learn-style classifier."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from kevbench.estimators.architectures import Cnn, Lstm
from kevbench.estimators.base import ProbabilityClassifier, centres_and_scales, validation_splits
from kevbench.estimators.training import DeviceWindows, Options, Trainer
from kevbench.signal.arrays import FloatArray
from kevbench.signal.windows import Windows

_ARCHITECTURES = ("cnn", "cnn-fft", "lstm", "lstm-strided")
_VALIDATION_PARTS = 6
_WINDOWS_FOR_LEVEL = 256


class NetworkClassifier(ProbabilityClassifier):
    """Trains up to `epochs`, and keeps the weights with the lowest error on held-back whole groups.

    That error is the mean probability of the wrong classes. Unlike the loss it is bounded, so one odd group
    cannot stop training at its first epoch.

    X is `Windows`, or an array of shape (windows, [bands,] length). Without `groups`, each window is one.

    patience: epochs without a new lowest error before training stops.
    windows_per_epoch: a cap on the windows that an epoch draws, and on those that judge it.
    balance: classes are weighted by their frequency to the power of minus this.
    warm_start: a later `fit` to the same data carries on up to `epochs`.
    mixed_precision, cuda_graph: for a GPU only.

    After `fit`, `history_` has each epoch's losses and validation error.
    """

    # Models that were saved before this parameter existed lack it.
    windows_per_epoch: int | None = None

    def __init__(
        self,
        architecture: str = "cnn",
        width: int = 16,
        epochs: int = 40,
        patience: int = 10,
        batch_size: int = 64,
        learning_rate: float = 1.5e-3,
        weight_decay: float = 1e-2,
        label_smoothing: float = 0.045,
        balance: float = 1.0,
        device: str = "cpu",
        mixed_precision: bool = False,
        cuda_graph: bool = True,
        warm_start: bool = False,
        random_state: int | None = None,
        windows_per_epoch: int | None = None,
    ) -> None:
        self.architecture = architecture
        self.width = width
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.label_smoothing = label_smoothing
        self.balance = balance
        self.device = device
        self.mixed_precision = mixed_precision
        self.cuda_graph = cuda_graph
        self.warm_start = warm_start
        self.random_state = random_state
        self.windows_per_epoch = windows_per_epoch

    def fit(self, X: Windows | ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        if not (self.warm_start and hasattr(self, "_trainer")):
            self._start(Windows.of(X), np.asarray(y), groups)
        errors = self.history_["validation_error"]
        while len(errors) < self.epochs and (
            not errors or len(errors) - 1 - np.argmin(errors) < self.patience
        ):
            self.history_["training_loss"].append(
                self._trainer.epoch(self._training_rows, self.windows_per_epoch)
            )
            loss, error = self._trainer.evaluate(self._validation_rows)
            self.history_["validation_loss"].append(loss)
            errors.append(error)
            if not np.isfinite(loss):
                raise ValueError("The loss is no longer finite. Lower learning_rate.")
            if np.argmin(errors) == len(errors) - 1:
                state = self._trainer.network.state_dict()
                self.weights_ = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
        if not self.warm_start:
            del self._trainer
        return self

    def predict_proba(self, X: Windows | ArrayLike) -> FloatArray:
        check_is_fitted(self, "weights_")
        windows, device = Windows.of(X), self.device_ if torch.cuda.is_available() else "cpu"
        if windows.length != self.length_:
            raise ValueError(f"The network takes windows of {self.length_} bins, not {windows.length}.")
        network = self._network(0)
        network.load_state_dict({name: torch.tensor(values) for name, values in self.weights_.items()})
        logits = DeviceWindows(windows, device).logits(
            network.to(device), torch.arange(len(windows), device=device)
        )
        return np.asarray(logits.double().softmax(dim=1).cpu())

    def _start(self, windows: Windows, y: NDArray[Any], groups: ArrayLike | None) -> None:
        if self.architecture not in _ARCHITECTURES:
            raise ValueError(f"architecture must be one of {_ARCHITECTURES}, not {self.architecture!r}.")
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.classes_, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        training, validation = validation_splits(classes, groups, _VALIDATION_PARTS, seed)[0]
        self.length_, self.device_ = windows.length, self.device
        some = np.asarray(windows[training[:: len(training) // _WINDOWS_FOR_LEVEL + 1]])
        self.typical_ = float(np.abs(some.sum(axis=1)).mean()) or 1.0
        self.centres_, self.scales_ = centres_and_scales(np.hstack(list(some)).T.astype(float))
        if self.windows_per_epoch:
            validation = validation[:: -(-len(validation) // self.windows_per_epoch)]
        self.history_: dict[str, list[float]] = {
            "training_loss": [],
            "validation_loss": [],
            "validation_error": [],
        }
        options = Options(
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            label_smoothing=self.label_smoothing,
            # cuDNN's LSTM would run in float16, whatever is asked, and that needs loss scaling.
            mixed_precision=self.mixed_precision
            and self.device == "cuda"
            and "lstm" not in self.architecture,
            cuda_graph=self.cuda_graph,
            seed=seed,
        )
        weights = counts ** -float(self.balance)
        data = DeviceWindows(windows, self.device)
        self._trainer = Trainer(
            self._network(seed), data, classes, weights / weights.mean(), options, self.device
        )
        self._training_rows, self._validation_rows = (
            torch.tensor(rows, device=self.device) for rows in (training, validation)
        )

    def _network(self, seed: int) -> torch.nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if self.architecture.startswith("lstm"):
                strided = self.architecture == "lstm-strided"
                return Lstm(
                    self.length_, len(self.classes_), self.width, self.centres_, self.scales_, strided
                )
            return Cnn(
                self.length_,
                len(self.classes_),
                self.width,
                self.typical_,
                self.architecture == "cnn-fft",
            )

    def __getstate__(self) -> dict[str, Any]:
        """Only plain arrays are saved, so a model opens on any device."""
        return {
            name: value
            for name, value in super().__getstate__().items()
            if not name.startswith(("_train", "_valid"))
        }
