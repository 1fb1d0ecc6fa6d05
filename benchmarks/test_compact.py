"""Event binning beside stingray, window statistics beside NumPy and SciPy, and the two LSTMs."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from astropy.io import fits
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

import kevbench
from kevbench.estimators.networks import NetworkClassifier
from kevbench.protocol.task_data import TaskData
from kevbench.signal.window_statistics import window_statistics
from kevbench.signal.windows import Windows
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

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


def peak_growth_mb(imports, call):
    """How far a fresh process's resident memory rises beyond what its imports took."""
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1e3"
    code = f"{imports}; before = {peak}; {call}; print({peak} - before)"
    return float(
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()[-1]
    )


@pytest.mark.parametrize("weight", ["counts", "energy"])
def test_reading_and_binning(side_by_side, ten_million_events, weight):
    """stingray counts events in both cases, since it does not sum energy."""
    from stingray import EventList

    path = str(ten_million_events)
    ours, theirs = side_by_side(
        lambda: kevbench.bin_events(path, weight=weight),
        lambda: EventList.read(path, "hea").to_lc(1),
        "stingray",
        3,
    )
    if weight == "counts":
        assert ours["rate"].sum() == 10_000_000 == pytest.approx(theirs.counts.sum(), rel=1e-3)
    memory = (
        peak_growth_mb(OURS, f"kevbench.bin_events({path!r}, weight={weight!r})"),
        peak_growth_mb(STINGRAY, f"EventList.read({path!r}, 'hea').to_lc(1)"),
    )
    print("Memory: {:.0f} MB and {:.0f} MB".format(*memory))


@pytest.mark.parametrize(("length", "stride", "size"), [(1800, 30, 3300), (1800, 1, 3300), (60, 1, 1000)])
def test_window_statistics(side_by_side, length, stride, size):
    offsets = np.arange(0, size - length + 1, stride)
    stretches = 10_000 // len(offsets)
    series = np.random.default_rng(0).gamma(2, 10, (stretches, size)).astype(np.float32)
    windows = Windows(
        series.reshape(1, -1), np.add.outer(size * np.arange(stretches), offsets).ravel(), length
    )

    def peer():
        view = sliding_window_view(series.astype(float), length, axis=1)[:, ::stride]
        quartiles = np.percentile(view, [0, 25, 50, 75, 100], axis=2)
        mean, spread = view.mean(axis=2), view.std(axis=2)
        shape = stats.skew(view, axis=2), stats.kurtosis(view, axis=2)
        return np.stack([mean, *quartiles, spread, spread / mean, *shape]).reshape(10, -1).T

    ours, theirs = side_by_side(lambda: window_statistics(windows), peer, "NumPy and SciPy", 3)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)
    tracemalloc.start()
    window_statistics(windows)
    print(f"{len(windows)} windows, {tracemalloc.get_traced_memory()[1] / len(windows):.0f} bytes each")
    tracemalloc.stop()


@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def test_strided_lstm(side_by_side, device):
    """Both get 6 epochs of 256 windows of 1,800 bins, of curves that can be learnt within that budget."""
    torch.set_num_threads(1)
    task = find(TaskSpec, "variability-sim")
    data = TaskData(task, task.resolve({"bin_s": 1, "window_s": 1800, "stride_s": 256}))
    options = find(MethodSpec, "lstm-strided").defaults | {"device": device, "random_state": 0}
    options |= {"epochs": 6, "rate_bands": None}

    def cross_validated(architecture):
        right = []
        for fold in data.folds:
            train, test = fold.parts(data.inputs)
            network = NetworkClassifier(**options | {"architecture": architecture})
            network.fit(train.inputs, train.samples["label"], train.samples["group"])
            truth = data.samples["label"].iloc[fold.test_rows]
            right += zip(truth, network.predict(test.inputs) == truth, strict=True)
        return np.mean([np.mean([hit for label, hit in right if label == name]) for name in set(dict(right))])

    scores = side_by_side(
        lambda: cross_validated("lstm-strided"), lambda: cross_validated("lstm"), "the plain LSTM"
    )
    print("Balanced accuracy by window: {:.3f} and {:.3f}".format(*scores))
