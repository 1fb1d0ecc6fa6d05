"""The shape in time of each of Court's classes. The simulator sets its level and its strength."""

import numpy as np
from scipy import fft

from kevbench.signal.arrays import Floats

STEP_S = 1 / 32


def pattern(label: str, steps: int, random: np.random.Generator) -> Floats:
    draw, uniform = _Draw(steps, random), random.uniform
    match label:
        case "I":
            return draw.noise((0, uniform(4, 10), 1), (random.normal(5, 0.5), 1, 0.4), (0, 0.005, 0.12))
        case "II":
            return draw.noise((0, 2, 1), (0, 0.005, 0.5))
        case "III":
            return draw.flares(uniform(42, 80), 0.2, 0.16, 0.08) + draw.noise((0, 0.3, 0.1))
        case "IV":
            return draw.flares(uniform(25, 39), 0.12, 0.14, 0.04) + draw.noise((0, 0.3, 0.05))
        case "V":
            period = uniform(20, 60)
            flares = draw.flares(period, 0.35, 0.25, 0.06) + uniform(0.5, 1) * draw.flares(
                period * 1.3, 0.5, 0.04, 0.03
            )
            return flares + draw.noise((0, 0.3, 0.05), (random.normal(4, 0.4), 1.3, 0.06))
        case "VI":
            return draw.outside_dips(5, 50, uniform(40, 90)) * (
                1 + draw.noise((uniform(0.2, 1), 0.6, uniform(0.25, 0.5)))
            )
        case "VII":
            flares = draw.flares(uniform(6, 12), 0.15, 0.12, 0.06, drift=0.2)
            return flares + draw.noise((0, 0.1, 0.06), (random.normal(8, 0.8), 4, 0.06))
        case "VIII":
            flares = draw.flares(float(np.clip(random.normal(3.4, 1), 1.5, 6)), 0.25, 0.25, 0.15)
            return draw.outside_dips(5, 25, uniform(60, 200)) * (0.3 + flares) + draw.noise(
                (random.normal(9, 0.9), 1.9, 0.06)
            )
        case _:
            return 2.5 * draw.outside_dips(2, 10, uniform(400, 2000)) + draw.noise(
                (uniform(0.2, 0.4), 0.4, 1), (0, 0.005, 0.12)
            )


class _Draw:
    def __init__(self, steps: int, random: np.random.Generator) -> None:
        self.time, self.random = STEP_S * np.arange(steps), random

    def noise(self, *lorentzians: tuple[float, float, float]) -> Floats:
        """Gaussian noise. Each component has a centre and a full width in Hz, and an rms."""
        frequencies = fft.rfftfreq(len(self.time), STEP_S)
        power = np.zeros(len(frequencies))
        for centre, width, rms in lorentzians:
            profile = 1 / (1 + (2 * (frequencies - centre) / width) ** 2)
            power += rms**2 * profile / profile.mean()
        amplitudes = self.random.normal(size=2 * len(frequencies)).view(complex) * np.sqrt(power / 2)
        return np.asarray(fft.irfft(amplitudes, norm="ortho"))

    def flares(self, period_s: float, jitter: float, rise: float, fall: float, drift: float = 0.05) -> Floats:
        """Peaks near 1, with exponential sides whose lengths are shares of the period."""
        count = int(3 * self.time[-1] / period_s) + 4
        wander = drift * np.sin(
            np.arange(count) * 2 * np.pi * period_s / 600 + self.random.uniform(0, 2 * np.pi)
        )
        peaks = np.cumsum(period_s * np.exp(self.random.normal(wander, jitter)))
        peaks -= peaks[1] - self.random.uniform(0, peaks[1] - peaks[0])
        heights = np.exp(self.random.normal(0, 0.2, count))
        after = np.searchsorted(peaks, self.time, "right")
        falling = heights[after - 1] * np.exp((peaks[after - 1] - self.time) / (fall * period_s))
        return np.asarray(
            np.maximum(falling, heights[after] * np.exp((self.time - peaks[after]) / (rise * period_s)))
        )

    def outside_dips(self, shortest_s: float, longest_s: float, apart_s: float) -> Floats:
        """0 in a dip and 1 elsewhere."""
        count = int(3 * self.time[-1] / apart_s) + 4
        dips = np.exp(self.random.uniform(np.log(shortest_s), np.log(longest_s), count))
        edges = np.cumsum(np.column_stack([self.random.exponential(apart_s, count), dips]))
        return np.asarray(1 - np.searchsorted(edges, self.time) % 2, float)
