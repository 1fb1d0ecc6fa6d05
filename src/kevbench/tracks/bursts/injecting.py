"""Builds a task from blocks of noise: episodes of background, and the same episodes with a signal added."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import fft

from kevbench.dataset import Dataset
from kevbench.signal.arrays import Floats
from kevbench.signal.qtransform import amplitudes, loud_tiles, transform
from kevbench.signal.tiles import COLUMNS, TIME, without_overlaps
from kevbench.signal.waveforms import FAMILIES
from kevbench.signal.whitening import EDGE_S, Spectrum, whiten
from kevbench.specs.base import Settings
from kevbench.tracks.bursts.pipeline import BLOCK_S, THRESHOLD, search_of
from kevbench.tracks.bursts.scorer import BACKGROUND

RATE = 4096
MAIN_SNRS = {"inspiral": 15, "noise-burst": 15, "sine-gaussian": 8}
OTHER_SNRS = {
    "inspiral": (10, 25, 48),
    "noise-burst": (6, 10),
    "sine-gaussian": (4, 6),
    "ringdown": (4, 6, 8, 15),
}
_OTHERS_PER_MAIN = 0.05
_SHORTEST_EPISODE_S = 5.0
# How far a signal's energy spreads through whitening and the longest tiles.
_MARGIN_S = 0.35
_SHORT_SIGNALS_PER_EPISODE = 4
_INJECTIONS_PER_TUNED = 4
_SIGNAL_ENERGY = 1.0
_ALONE = 4


@dataclass(frozen=True)
class Block:
    file: str
    strain: Floats
    clean: Sequence[tuple[float, float]] = ((EDGE_S, BLOCK_S - EDGE_S),)
    """The spans, in seconds from its start, that hold only noise."""


class Episode(NamedTuple):
    file: str
    family: str
    snr: int
    seconds: float
    tiles: Floats


def injected_dataset(blocks: Iterator[Block], count: int, seed: int, settings: Settings) -> Dataset:
    """The injections of each kind are dealt to the `count` blocks in turn."""
    main = int(settings["injections"])
    others = max(1, round(main * _OTHERS_PER_MAIN))
    kinds = [kind for kind in MAIN_SNRS.items() for _ in range(main)]
    kinds += [(family, snr) for family, snrs in OTHER_SNRS.items() for snr in snrs for _ in range(others)]
    # A pass through a block costs the same for one signal as for sixteen, so few blocks are used, and well.
    hosts = np.linspace(0, count - 1, min(count, max(10, len(kinds) // 64))).round().astype(int)
    dealt = {host: kinds[turn :: len(hosts)] for turn, host in enumerate(hosts)}
    episodes: list[Episode] = []
    for number, block in enumerate(blocks):
        episodes += _Injector(block, settings, np.random.default_rng([seed, number])).episodes(
            dealt.get(number, [])
        )
    return _dataset(episodes)


class _Injector:
    """The transform is linear, so the noise's is made once, and the signals' is added to it."""

    def __init__(self, block: Block, settings: Settings, random: np.random.Generator) -> None:
        self._file, self._random, self._search = block.file, random, search_of(settings, RATE)
        spectrum, self._gain = whiten(block.strain, RATE, self._search.low_hz)
        self._noise = list(transform(spectrum, self._search, BLOCK_S, EDGE_S))
        self._noise_tiles = self._tiles(None)
        self._spans = [
            span
            for start, stop in block.clean
            for span in pairwise(np.linspace(start, stop, int((stop - start) / _SHORTEST_EPISODE_S) + 1))
        ]

    def episodes(self, kinds: Sequence[tuple[str, int]]) -> Iterator[Episode]:
        for start, stop in self._spans:
            yield Episode(
                self._file,
                BACKGROUND,
                0,
                stop - start,
                without_overlaps(_during(self._noise_tiles, start, stop)),
            )
        for is_long, slots in ((True, 1), (False, _SHORT_SIGNALS_PER_EPISODE)):
            chosen = [kind for kind in kinds if (kind[0] == "inspiral") == is_long]
            places = [
                (span, slot) for span in self._spans for slot in pairwise(np.linspace(*span, slots + 1))
            ]
            for first in range(0, len(chosen), len(places)):
                shuffled = [places[place] for place in self._random.permutation(len(places))]
                yield from self._one_pass(chosen[first : first + len(places)], shuffled)

    def _one_pass(
        self, kinds: Sequence[tuple[str, int]], places: Sequence[tuple[tuple[float, float], ...]]
    ) -> Iterator[Episode]:
        """Several signals go in at once. Each episode takes the tiles of its own, and noise elsewhere."""
        signals = np.zeros(BLOCK_S * RATE)
        for (family, snr), (_, (early, late)) in zip(kinds, places, strict=False):
            signal = FAMILIES[family](RATE, self._random)
            room = max(0, late - early - 2 * _MARGIN_S - len(signal) / RATE)
            first = int((early + _MARGIN_S + self._random.uniform(0, room)) * RATE)
            signals[first : first + len(signal)] += signal * (snr / self._snr(signal))
        tiles = self._tiles(fft.rfft(signals) * self._gain)
        for kind, ((start, stop), (early, late)) in zip(kinds, places, strict=False):
            parts = (self._noise_tiles, start, early), (tiles, early, late), (self._noise_tiles, late, stop)
            yield Episode(
                self._file, *kind, stop - start, without_overlaps(np.vstack([_during(*p) for p in parts]))
            )

    def _snr(self, signal: Floats) -> float:
        """What a matched filter would expect in the searched band."""
        seconds = 4 if len(signal) < 2 * RATE else 8
        whitened = fft.rfft(signal, seconds * RATE, norm="ortho") * self._gain[:: BLOCK_S // seconds]
        band = whitened[int(self._search.low_hz * seconds) : int(self._search.high_hz * seconds)]
        return float(np.sqrt(2) * np.linalg.norm(band))

    def _tiles(self, added: Spectrum | None) -> Floats:
        """In double precision and then rounded, so that another machine's last digits change nothing."""
        found = [
            loud_tiles(noise, BLOCK_S, THRESHOLD, None if added is None else amplitudes(added, noise.batch))
            for noise in self._noise
        ]
        tiles = np.vstack(found)
        tiles[:, 2:] = tiles[:, 2:].round(2)
        return np.asarray(tiles[np.argsort(tiles[:, TIME], kind="stable")])


def _during(tiles: Floats, start: float, stop: float) -> Floats:
    first, last = np.searchsorted(tiles[:, TIME], [start, stop])
    return tiles[first:last]


def _dataset(episodes: Sequence[Episode]) -> Dataset:
    about = pd.DataFrame([episode[:4] for episode in episodes], columns=["group", "family", "snr", "seconds"])
    about["episode"] = about["group"] + " " + about.groupby("group").cumcount().map("{:04}".format)
    turns = about.groupby(["family", "snr"]).cumcount()
    about["for_tuning"] = (about["family"] == BACKGROUND) | (turns % _INJECTIONS_PER_TUNED == 0)
    owners = np.repeat(about.index, [len(episode.tiles) for episode in episodes])
    tiles = np.vstack([episode.tiles for episode in episodes])
    about = about.astype({"family": "category", "snr": np.int8, "seconds": np.float32}).take(owners)
    about = about.reset_index(drop=True)
    inputs = pd.DataFrame(tiles[:, :4], columns=COLUMNS)
    labels = pd.Series(["noise", "signal"]).take((tiles[:, _ALONE] >= _SIGNAL_ENERGY).astype(int))
    truth = about[["family", "snr", "seconds"]].join(inputs.astype(np.float32)).assign(label=labels.array)
    return Dataset(inputs, truth, about[["group", "episode", "for_tuning"]].assign(id=about.index))
