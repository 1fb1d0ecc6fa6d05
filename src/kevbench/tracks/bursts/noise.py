"""The noise of the two tasks: real LIGO strain without its events, or a simulation with glitches."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import fft

from kevbench.dataset import Dataset
from kevbench.io.strain import opened_strain
from kevbench.signal.arrays import Floats
from kevbench.signal.waveforms import sine_gaussian
from kevbench.signal.whitening import EDGE_S
from kevbench.specs.base import Settings
from kevbench.tracks.bursts.injecting import RATE, Block, injected_dataset
from kevbench.tracks.bursts.pipeline import BLOCK_S

EVENTS_GPS = {
    "GW150914": 1126259462.44,
    "LVT151012": 1128678900.44,
    "GW151226": 1135136350.65,
    "GW170104": 1167559936.6,
    "GW190521": 1242442967.45,
}
_CUT_BEFORE_S, _CUT_AFTER_S = 1.5, 0.5
_SIMULATED_FILES = 10
_GLITCHES_PER_S, _FAINTEST_GLITCH_SNR = 0.01, 5


def ligo(settings: Settings, files: dict[str, Path]) -> Dataset:
    """The files are named like `GW150914 H1`."""
    dataset = injected_dataset((_real_block(*file) for file in files.items()), len(files), 150914, settings)
    events = dataset.metadata["group"].str[: -len(" H1")]
    return replace(dataset, metadata=dataset.metadata.assign(fold=events))


def simulated(settings: Settings, files: dict[str, Path]) -> Dataset:
    count = max(_SIMULATED_FILES, int(np.ceil(float(settings["background_s"]) / (BLOCK_S - 2 * EDGE_S))))
    return injected_dataset(_simulated_blocks(count), count, 2009, settings)


def coloured_noise(seconds: int, random: np.random.Generator, white_signal: Floats | float = 0.0) -> Floats:
    """A rough likeness of Advanced LIGO's first run: a seismic wall, a bucket, shot noise and mains lines."""
    frequencies = fft.rfftfreq(seconds * RATE, 1 / RATE).clip(10)
    lines = sum(20 / (1 + ((frequencies - line) / 0.1) ** 2) for line in (60, 120, 180, 500))
    density = 7e-24**2 * ((45 / frequencies) ** 8 + 1 + (frequencies / 300) ** 2) * (1 + lines)
    white = random.normal(size=seconds * RATE) + white_signal
    return np.asarray(fft.irfft(fft.rfft(white) * np.sqrt(density * RATE / 2)))


def _real_block(name: str, path: Path) -> Block:
    with opened_strain(path) as strain:
        event = EVENTS_GPS[name.split()[0]] - strain.start_gps
        clean = (EDGE_S, event - _CUT_BEFORE_S), (event + _CUT_AFTER_S, BLOCK_S - EDGE_S)
        return Block(name, strain.read(0, BLOCK_S), clean)


def _simulated_blocks(count: int) -> Iterator[Block]:
    for number in range(count):
        random, glitches = np.random.default_rng([4096, number]), np.zeros(BLOCK_S * RATE)
        for _ in range(random.poisson(_GLITCHES_PER_S * BLOCK_S)):
            blip, snr = sine_gaussian(RATE, random, (2, 10)), _FAINTEST_GLITCH_SNR * (1 + random.pareto(2))
            first = random.integers(len(glitches) - len(blip))
            glitches[first : first + len(blip)] += blip * snr / np.linalg.norm(blip)
        yield Block(f"sim-{number * _SIMULATED_FILES // count}", coloured_noise(BLOCK_S, random, glitches))
