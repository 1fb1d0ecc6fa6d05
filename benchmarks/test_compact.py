"""Event binning beside stingray, and window statistics beside pandas, on one thread."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from measuring import peak_growth_mb

import kevbench
from kevbench.signal.window_statistics import window_statistics
from kevbench.signal.windows import Windows

pytestmark = pytest.mark.usefixtures("one_thread")

OURS = "import kevbench; kevbench.bin_events"
STINGRAY = "from stingray import EventList"


@pytest.fixture(scope="module")
def ten_million_events(tmp_path_factory):
    random, starts = np.random.default_rng(0), 3e8 + 5800.0 * np.arange(20)
    times = np.sort(random.choice(starts, 10_000_000) + random.uniform(0, 3300, 10_000_000))
    columns = [
        fits.Column("TIME", "D", "s", array=times),
        fits.Column("PI", "J", array=random.integers(35, 1900, len(times))),
    ]
    limits = [fits.Column(name, "D", "s", array=starts + at) for name, at in (("START", 0), ("STOP", 3300))]
    tables = [
        fits.BinTableHDU.from_columns(c, name=name) for name, c in (("EVENTS", columns), ("GTI", limits))
    ]
    hdus = fits.HDUList([fits.PrimaryHDU(), *tables])
    for hdu in hdus:
        hdu.header.update(
            TELESCOP="NuSTAR", INSTRUME="FPMA", MJDREF=55197.0, TSTART=3e8, TSTOP=starts[-1] + 3300
        )
    hdus.writeto(path := tmp_path_factory.mktemp("events") / "many.evt")
    return path


def test_reading_and_binning(side_by_side, ten_million_events):
    from stingray import EventList

    path = str(ten_million_events)
    our_mb = peak_growth_mb(OURS, f"kevbench.bin_events({path!r})")
    peer_mb = peak_growth_mb(STINGRAY, f"EventList.read({path!r}, 'hea').to_lc(1)")
    ours, theirs = side_by_side(
        lambda: kevbench.bin_events(path),
        lambda: EventList.read(path, "hea").to_lc(1),
        "stingray",
        rounds=3,
        remark=lambda *_: f"{our_mb:.0f} and {peer_mb:.0f} MB",
    )
    assert ours["rate"].sum() == 10_000_000 == pytest.approx(theirs.counts.sum(), rel=1e-3)


def rolling_statistics(series, length, stride):
    """The same ten statistics by `pandas.rolling`, with a column for each stretch of data."""
    # pandas steps from the first row, so gaps are put before it until a step ends on the first whole window.
    padding = -(length - 1) % stride
    table = pd.DataFrame(np.pad(series.T.astype(float), ((padding, 0), (0, 0)), constant_values=np.nan))
    rolling = table.rolling(length, step=stride)
    mean = rolling.mean()
    spread = rolling.std(ddof=0)
    quartiles = [
        rolling.min(),
        rolling.quantile(0.25),
        rolling.median(),
        rolling.quantile(0.75),
        rolling.max(),
    ]
    # pandas corrects these two for bias, and SciPy by default does not.
    skewness = rolling.skew() * (length - 2) / np.sqrt(length * (length - 1))
    kurtosis = (rolling.kurt() * (length - 2) * (length - 3) / (length - 1) - 6) / (length + 1)
    columns = np.stack([mean, *quartiles, spread, spread / mean, skewness, kurtosis])
    return columns[:, (length - 1 + padding) // stride :].T.reshape(-1, 10)


@pytest.mark.parametrize(("length", "stride", "size"), [(1800, 30, 3300), (1800, 1, 3300), (60, 1, 1000)])
def test_window_statistics(side_by_side, length, stride, size):
    offsets = np.arange(0, size - length + 1, stride)
    stretches = 10_000 // len(offsets)
    series = np.random.default_rng(0).gamma(2, 10, (stretches, size)).astype(np.float32)
    windows = Windows(
        series.reshape(1, -1), np.add.outer(size * np.arange(stretches), offsets).ravel(), length
    )

    def memory(*_):
        tracemalloc.start()
        window_statistics(windows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{len(windows)} windows, {peak / len(windows):.0f} bytes each"

    ours, theirs = side_by_side(
        lambda: window_statistics(windows),
        lambda: rolling_statistics(series, length, stride),
        "pandas.rolling",
        rounds=3,
        remark=memory,
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7)
