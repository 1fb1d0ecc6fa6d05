"""The networks. Each takes raw windows of shape (batch, bands, length) and gives one logit a class."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

_LONGEST_AFTER_FIRST_LAYER = 128
_MOST_FREQUENCIES = 32
_TYPICAL_LEVEL = 3.0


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
