"""The networks. Each takes raw windows of shape (batch, bands, length) and gives one logit a class."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from kevbench.signal.arrays import FloatArray

_LONGEST_AFTER_FIRST_LAYER = 128
_MOST_FREQUENCIES = 32
_TYPICAL_LEVEL = 3.0
_STRIDED_STEPS = 30
_LONGEST_FILTER_STRIDE = 6


class Cnn(nn.Module):
    """Four 1-D convolutions and a linear layer, on the summed bands; optionally with a Fourier branch."""

    def __init__(self, length: int, classes: int, width: int, typical: float, fourier: bool) -> None:
        super().__init__()
        self._faint = typical / math.sinh(_TYPICAL_LEVEL)
        # The first layer strides further in a longer window, so that finer bins cost little more.
        stride = max(1, length // _LONGEST_AFTER_FIRST_LAYER)
        widths = (width, 2 * width, 2 * width, 4 * width)
        convolutions = [nn.Conv1d(1, width, 2 * stride + 5, stride, stride + 2, bias=False)]
        convolutions += [nn.Conv1d(before, after, 5, 2, 2, bias=False) for before, after in pairwise(widths)]
        self.convolutions = nn.Sequential(
            *(layer for c in convolutions for layer in (c, nn.BatchNorm1d(c.out_channels), nn.ReLU()))
        )
        self.fourier = _FourierBranch(length, 4 * width) if fourier else None
        self.head = nn.Linear((1 + fourier) * 4 * width, classes)

    def forward(self, windows: Tensor) -> Tensor:
        # Like a logarithm, but defined where subtracting the background left a negative rate.
        curve = torch.asinh(windows.sum(dim=1, keepdim=True) / self._faint) - _TYPICAL_LEVEL
        features = self.convolutions(curve).mean(dim=2)
        if self.fourier is not None:
            features = torch.cat([features, self.fourier(curve[:, 0])], dim=1)
        logits: Tensor = self.head(features)
        return logits


class _FourierBranch(nn.Module):
    pooling: Tensor

    def __init__(self, length: int, outputs: int) -> None:
        super().__init__()
        # Long spectra are averaged in logarithmic bins, which keeps the slow periods apart.
        frequencies = torch.arange(1, length // 2 + 1, dtype=torch.float64)
        places = frequencies if len(frequencies) <= _MOST_FREQUENCIES else (6 * frequencies.log2()).floor()
        members = nn.functional.one_hot(places.unique(return_inverse=True)[1]).float()
        self.register_buffer("pooling", members / members.sum(dim=0), persistent=False)
        self.layers = nn.Sequential(
            nn.BatchNorm1d(members.shape[1]), nn.Linear(members.shape[1], outputs), nn.ReLU()
        )

    def forward(self, curve: Tensor) -> Tensor:
        power = torch.view_as_real(torch.fft.rfft(curve.float(), norm="ortho")[:, 1:]).square().sum(dim=2)
        features: Tensor = self.layers((power @ self.pooling + 1e-9).log())
        return features


class Lstm(nn.Module):
    """Two bidirectional LSTMs, a plain one and three dense layers, with four dropouts, on z-scored bands.

    With `strided`, a convolution and a mean over short runs of bins first cut the number of steps.
    """

    centres: Tensor
    scales: Tensor

    def __init__(
        self, length: int, classes: int, width: int, centres: FloatArray, scales: FloatArray, strided: bool
    ) -> None:
        super().__init__()
        for name, values in (("centres", centres), ("scales", scales)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32)[:, None], persistent=False)
        self.front = _StridedFront(len(centres), width, max(1, length // _STRIDED_STEPS)) if strided else None
        self.first = nn.LSTM(width if strided else len(centres), width, batch_first=True, bidirectional=True)
        self.second = nn.LSTM(2 * width, width, batch_first=True, bidirectional=True)
        self.third = nn.LSTM(2 * width, width, batch_first=True)
        self.dropouts = nn.ModuleList(nn.Dropout(share) for share in (0.3, 0.3, 0.4))
        self.head = nn.Sequential(
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, classes),
        )

    def forward(self, windows: Tensor) -> Tensor:
        steps = (windows - self.centres) / self.scales
        steps = (steps if self.front is None else self.front(steps)).transpose(1, 2)
        for layer, dropout in zip((self.first, self.second, self.third), self.dropouts, strict=True):
            steps = dropout(layer(steps)[0])
        logits: Tensor = self.head(steps[:, -1])
        return logits


class _StridedFront(nn.Module):
    def __init__(self, bands: int, width: int, bins_per_step: int) -> None:
        super().__init__()
        stride = min(_LONGEST_FILTER_STRIDE, bins_per_step)
        self.filters = nn.Conv1d(bands, width, stride, stride)
        self._filtered_per_step = bins_per_step // stride

    def forward(self, curve: Tensor) -> Tensor:
        return nn.functional.avg_pool1d(self.filters(curve).relu(), self._filtered_per_step)
