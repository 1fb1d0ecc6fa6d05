"""Networks on light-curve windows, as one scikit-learn-style classifier."""

import math
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from kevbench.estimators.architectures import Cnn, LevelsAndDeviations, LogRate, Lstm, ZScores
from kevbench.estimators.base import ProbabilityClassifier, centres_and_scales, validation_splits
from kevbench.estimators.training import DeviceWindows, Options, Trainer
from kevbench.signal.arrays import Float32Array, FloatArray
from kevbench.signal.windows import Windows

_ARCHITECTURES = ("cnn", "cnn-fft", "lstm", "lstm-strided", "lstm-pooled")
_VALIDATION_PARTS = 6
_WINDOWS_FOR_SCALING = 256


class NetworkClassifier(ProbabilityClassifier):
    """A CNN or an LSTM on windows of light curve, trained until it stops improving on held-back groups.

    It keeps the weights of the epoch with the lowest validation error, which is the mean probability of the
    wrong classes. Unlike the loss that is bounded, so one odd group cannot stop training at its first epoch.

    Parameters
    ----------
    architecture : {"cnn", "cnn-fft", "lstm", "lstm-strided", "lstm-pooled"}
        "lstm" takes a step for each bin, and is slow on long windows. docs/networks.md describes them all.
    width : int
        The channels of the first convolution, or the units of each LSTM.
    epochs : int
        The most epochs to train for.
    patience : int
        The epochs without a new lowest error after which training stops.
    batch_size, learning_rate, weight_decay
        Those of the AdamW optimiser.
    label_smoothing : float
        The share of each target that is spread over all classes.
    balance : float
        Classes are weighted by their frequency to the power of minus this.
    device : {"cpu", "cuda"}
        Where to train.
    mixed_precision, cuda_graph : bool
        Whether a GPU computes a CNN in bfloat16, and whether it replays each step as a CUDA graph.
    warm_start : bool
        Whether a later `fit` to the same data carries on, up to `epochs`.
    random_state : int, optional
        Seeds the validation split, the first weights, the order of the windows and the dropout.
    windows_per_epoch : int, optional
        The most windows that an epoch draws, and that judge it. Overlapping windows repeat each other.
    rate_bands : int or "auto", optional
        How many of the bands, from the first, are count rates. The network gets the logarithm of their sum,
        and each other band, such as a colour, by itself; each as a level and as a deviation from the window's
        mean. "auto" takes all bands as rates, or none if one is a mask of 0 and 1, as in resampled curves.
        If unset, a CNN gets only the logarithm of the sum of all bands, and an LSTM only their z-scores.

    Attributes
    ----------
    classes_ : array
        The classes, in the order of the columns of `predict_proba`.
    band_count_ : int or None
        The number of bands that a prediction needs, or None if any number are added up.
    history_ : dict of lists
        Each epoch's `training_loss`, `validation_loss` and `validation_error`.
    """

    # Models that were saved before these existed lack them.
    windows_per_epoch: int | None = None
    rate_bands: int | str | None = None
    band_count_: int | None = None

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
        rate_bands: int | str | None = None,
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
        self.rate_bands = rate_bands

    def fit(self, X: Windows | ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : Windows, or array of shape (windows, [bands,] length)
            The light curves.
        y : array of shape (windows,)
            Their classes.
        groups : array of shape (windows,), optional
            About a sixth of the groups are held back to stop training. By default each window is a group.

        Returns
        -------
        self
        """
        if not (self.warm_start and hasattr(self, "_trainer")):
            self._start(Windows.of(X), np.asarray(y), groups)
        while len(self.history_["validation_error"]) < self.epochs and not self._is_out_of_patience():
            self._train_one_epoch()
        if not self.warm_start:
            del self._trainer
        return self

    def predict_proba(self, X: Windows | ArrayLike) -> FloatArray:
        """Give the probability of each class.

        Parameters
        ----------
        X : Windows, or array of shape (windows, [bands,] length)
            Light curves of the training length, and with `band_count_` bands.

        Returns
        -------
        array of shape (windows, classes)
        """
        check_is_fitted(self, "weights_")
        windows = Windows.of(X)
        if windows.length != self.length_:
            raise ValueError(f"The network takes windows of {self.length_} bins, not {windows.length}.")
        if self.band_count_ not in (None, len(windows.series)):
            raise ValueError(f"The network takes {self.band_count_} bands, not {len(windows.series)}.")
        device = self.device_ if torch.cuda.is_available() else "cpu"
        network = self._network(0)
        network.load_state_dict({name: torch.tensor(values) for name, values in self.weights_.items()})
        logits = DeviceWindows(windows, device).logits(
            network.to(device), torch.arange(len(windows), device=device)
        )
        return np.asarray(logits.double().softmax(dim=1).cpu())

    def _is_out_of_patience(self) -> bool:
        errors = self.history_["validation_error"]
        return bool(errors) and len(errors) - 1 - int(np.argmin(errors)) >= self.patience

    def _train_one_epoch(self) -> None:
        training_loss = self._trainer.epoch(self._training_rows, self.windows_per_epoch)
        loss, error = self._trainer.evaluate(self._validation_rows)
        if not np.isfinite(loss):
            raise ValueError("The loss is no longer finite. Lower learning_rate.")
        if error < min(self.history_["validation_error"], default=np.inf):
            state = self._trainer.network.state_dict()
            self.weights_ = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
        self.history_["training_loss"].append(training_loss)
        self.history_["validation_loss"].append(loss)
        self.history_["validation_error"].append(error)

    def _start(self, windows: Windows, y: NDArray[Any], groups: ArrayLike | None) -> None:
        if self.architecture not in _ARCHITECTURES:
            raise ValueError(f"architecture must be one of {_ARCHITECTURES}, not {self.architecture!r}.")
        if self.rate_bands not in (None, "auto", *range(len(windows.series) + 1)):
            raise ValueError(
                f'rate_bands must be "auto" or a number from 0 to {len(windows.series)}, the bands of these '
                f"windows, not {self.rate_bands!r}."
            )
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.classes_, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        training, validation = validation_splits(classes, groups, _VALIDATION_PARTS, seed)[0]
        self.length_ = windows.length
        self.device_ = self.device
        self._fit_scaling(np.asarray(windows[training[:: len(training) // _WINDOWS_FOR_SCALING + 1]]))
        if self.windows_per_epoch:
            validation = validation[:: math.ceil(len(validation) / self.windows_per_epoch)]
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
        self._training_rows = torch.tensor(training, device=self.device)
        self._validation_rows = torch.tensor(validation, device=self.device)

    def _fit_scaling(self, sample: Float32Array) -> None:
        """Learn the scales of the input from a `sample` of the training windows."""
        self.rate_bands_: int | None = None
        if self.rate_bands == "auto":
            self.rate_bands_ = 0 if _has_mask(sample) else None
        elif self.rate_bands is not None:
            self.rate_bands_ = int(self.rate_bands)
        self.band_count_ = None if self.rate_bands_ is None else sample.shape[1]
        self.typical_ = float(np.abs(sample[:, : self.rate_bands_].sum(axis=1)).mean()) or 1.0
        if self.rate_bands is not None:
            sample = self._log_rate()(torch.tensor(sample)).numpy()
        values = sample.astype(float)
        self.centres_, self.scales_ = centres_and_scales(np.hstack(list(values)).T)
        if self.rate_bands is not None:
            # The weights of a channel that never varied stay random, so an infinite scale silences it.
            self.scales_[np.ptp(values, axis=(0, 2)) == 0] = np.inf
            spreads = values.std(axis=2).mean(axis=0)
            self.spreads_ = np.where(spreads > 0, spreads, np.inf)

    def _log_rate(self) -> torch.nn.Module:
        return torch.nn.Identity() if self.rate_bands_ == 0 else LogRate(self.typical_, self.rate_bands_)

    def _scaling(self) -> tuple[torch.nn.Module, int]:
        """The layer that scales raw windows, and the number of channels that it gives."""
        if self.rate_bands is not None:
            levels = LevelsAndDeviations(self.centres_, self.scales_, self.spreads_)
            return torch.nn.Sequential(self._log_rate(), levels), 2 * len(self.centres_)
        if self.architecture.startswith("cnn"):
            return LogRate(self.typical_), 1
        return ZScores(self.centres_, self.scales_), len(self.centres_)

    def _network(self, seed: int) -> torch.nn.Module:
        scaling, channels = self._scaling()
        classes = len(self.classes_)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if self.architecture.startswith("lstm"):
                return Lstm(scaling, channels, self.length_, classes, self.width, self.architecture)
            return Cnn(scaling, channels, self.length_, classes, self.width, self.architecture == "cnn-fft")

    def __getstate__(self) -> dict[str, Any]:
        """Only plain arrays are saved, so a model opens on any device."""
        return {
            name: value
            for name, value in super().__getstate__().items()
            if not name.startswith(("_train", "_valid"))
        }


def _has_mask(sample: Float32Array) -> bool:
    """Whether one of several bands holds only 0 and 1, and so is no count rate."""
    is_mask = np.isin(sample, (0, 1)).all(axis=(0, 2)) & sample.any(axis=(0, 2))
    return sample.shape[1] > 1 and bool(is_mask.any())
