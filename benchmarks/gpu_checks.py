"""Checks and times everything that runs on a GPU: python benchmarks/gpu_checks.py

It works from a checkout, with only PyTorch, NumPy and scikit-learn installed, and XGBoost if that is to be
checked too. Each check prints one line. The exit status is 1 if any failed, or was not reached in time.
"""

import argparse
import math
import pickle
import sys
import time
import tomllib
import traceback
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "src"))

from kevbench.estimators.networks import NetworkClassifier  # noqa: E402
from kevbench.execution.resources import Meter, choose_device  # noqa: E402

# No check begins after this, which leaves the last one a minute to end within eight.
LAST_START_S = 420
LEARNT = 0.9
ON_GPU_ONLY = "needs a GPU"


class NotRun(Exception):
    """The message says what this machine lacks."""


@dataclass(frozen=True)
class Sizes:
    """How much work a timing does, and how long the host idles while the GPU's time is recorded."""

    windows: int
    lengths: tuple[int, ...]
    epochs: int
    rows: int
    idle_s: float


SIZES = {"cuda": Sizes(6000, (64, 1024), 8, 100_000, 1.0), "cpu": Sizes(360, (64,), 6, 500, 0.05)}


class WithoutDropout(NetworkClassifier):
    """Each device draws other dropout masks, and those alone move an LSTM's early losses by 0.06."""

    def _network(self, seed):
        layers = super()._network(seed)
        for layer in layers.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0.0
        return layers


def require(condition, failure):
    """Fail the check with the message `failure` unless `condition` holds."""
    if not condition:
        raise AssertionError(failure)


def waves(count, seed, length=64):
    """Return noisy sine waves of two periods, and the class of each."""
    random = np.random.default_rng(seed)
    y = np.arange(count) % 2
    phases = np.outer(0.3 + 0.5 * y, np.arange(length)) + random.uniform(0, 7, (count, 1))
    return (3 + np.sin(phases) + random.normal(0, 0.3, phases.shape)).astype(np.float32), y


def built_in_networks():
    """Return the defaults of each built-in method that is a network, by its name."""
    methods = {path.stem: tomllib.loads(path.read_text()) for path in sorted(CHECKOUT.glob("methods/*.toml"))}
    return {
        name: method["defaults"]
        for name, method in methods.items()
        if method["estimator"].endswith(".NetworkClassifier")
    }


def network(defaults, device, epochs, kind=NetworkClassifier, **changes):
    """Return a network that trains on all its windows for exactly so many `epochs`."""
    fixed = {"epochs": epochs, "patience": epochs, "windows_per_epoch": None, "random_state": 0}
    return kind(**defaults | fixed | changes, device=device)


def largest_loss_gap(first, second):
    """Return the largest difference between two networks' training losses in one epoch."""
    return np.abs(np.subtract(first.history_["training_loss"], second.history_["training_loss"])).max()


def check_device_is_found(device):
    """`--device auto` must choose the GPU."""
    if device != "cuda":
        raise NotRun(ON_GPU_ONLY)
    require(choose_device("auto") == "cuda", "auto chose the CPU")
    return torch.cuda.get_device_name()


def check_course(defaults, device):
    """Training must repeat itself exactly and, without dropout, differ from a CPU's only by rounding."""
    first, again = (network(defaults, device, 3).fit(*waves(300, 0)) for _ in range(2))
    require(first.history_ == again.history_, f"two fits differ by {largest_loss_gap(first, again):.2g}")
    cpu, here = (network(defaults, where, 3, WithoutDropout).fit(*waves(300, 0)) for where in ("cpu", device))
    gap = largest_loss_gap(cpu, here)
    require(gap <= 0.01, f"losses are up to {gap:.2g} from the CPU's")
    on_cpu = pickle.loads(pickle.dumps(first))
    on_cpu.device_ = "cpu"
    X, _ = waves(100, 1)
    moved = np.abs(on_cpu.predict_proba(X) - first.predict_proba(X)).max()
    require(moved <= 1e-4, f"on a CPU its probabilities move by {moved:.2g}")
    return f"losses within {gap:.2g} of the CPU's, and probabilities within {moved:.2g}"


def check_graph(defaults, mixed_precision, device):
    """A captured CUDA graph must train as plain steps do."""
    if device != "cuda":
        raise NotRun(ON_GPU_ONLY)
    options = {"batch_size": 32, "mixed_precision": mixed_precision, "kind": WithoutDropout}
    plain, graphed = (
        network(defaults, device, 8, cuda_graph=graph, **options).fit(*waves(600, 0))
        for graph in (False, True)
    )
    gap = largest_loss_gap(plain, graphed)
    accuracy = graphed.score(*waves(200, 1))
    require(gap <= 0.02, f"losses are up to {gap:.2g} from those of plain steps")
    require(accuracy > LEARNT, f"its accuracy is {accuracy:.2f}")
    return f"losses within {gap:.2g} of plain steps, accuracy {accuracy:.2f}"


def check_costs(estimator, X, y, device):
    """A GPU's costs must be recorded only if it ran, and its time must leave out waiting for the host."""
    idle_s = SIZES[device].idle_s
    meter = Meter(device)
    estimator.fit(X, y)
    with meter.gpu_memory():
        with meter.timing("fit_s"):
            estimator.fit(X, y)
            time.sleep(idle_s)
        with meter.timing("predict_s"):
            estimator.predict(X)
    require(estimator.device_ == device, f"it ran on {estimator.device_}")
    require(set(meter.report("cpu")) == {"fit_s", "predict_s"}, "a fall-back to the CPU keeps GPU costs")
    costs = meter.report(estimator.device_)
    if device == "cuda":
        require(
            {"gpu_fit_s", "gpu_predict_s", "gpu_peak_memory_mb"} <= set(costs), f"it recorded only {costs}"
        )
        require(0 < costs["gpu_fit_s"] < costs["fit_s"] - idle_s, f"the GPU's time is impossible: {costs}")
    return ", ".join(f"{name} {value:.3g}" for name, value in costs.items())


def check_network_costs(defaults, device):
    """See `check_costs`."""
    return check_costs(network(defaults, device, 2), *waves(SIZES[device].windows // 3, 0), device)


def boosted_trees(device):
    """Return XGBoost's estimator for this `device`."""
    if find_spec("xgboost") is None:
        raise NotRun("needs XGBoost")
    from kevbench.estimators.boosting import BoostedTrees

    return BoostedTrees(30, max_bin=64, device=device, random_state=0)


def check_xgboost_costs(device):
    """See `check_costs`."""
    return check_costs(boosted_trees(device), *waves(SIZES[device].rows, 0), device)


def wall_seconds(call, device):
    """Return how long `call` takes until the device has finished, and its result."""
    meter = Meter(device)
    with meter.timing("wall_s"):
        result = call()
    return meter.costs["wall_s"], result


def time_xgboost(device):
    """The GPU's trees must be as good as the CPU's."""
    X, y = waves(SIZES[device].rows, 0)
    seconds, fitted = wall_seconds(partial(boosted_trees(device).fit, X, y), device)
    cpu_seconds, reference = wall_seconds(partial(boosted_trees("cpu").fit, X, y), "cpu")
    accuracy, cpu_accuracy = (each.score(*waves(2000, 1)) for each in (fitted, reference))
    require(abs(accuracy - cpu_accuracy) <= 0.02, f"accuracy {accuracy:.3f}, the CPU's {cpu_accuracy:.3f}")
    return f"{seconds:.2f} s, on the CPU {cpu_seconds:.2f} s: {cpu_seconds / seconds:.2f}x"


def plain_loop(fitted, X, y, epochs):
    """Train the layers of `fitted` afresh as PyTorch's tutorials do, and return them.

    Like `fit`, it trains on five sixths of the windows, and judges each epoch on the rest.
    """
    device = fitted.device_
    model = fitted._network(0).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), fitted.learning_rate, weight_decay=fitted.weight_decay)
    windows = torch.tensor(X[:, None])
    labels = torch.tensor(y)
    held_back = len(y) // 6
    samples = TensorDataset(windows[held_back:], labels[held_back:])
    loader = DataLoader(samples, fitted.batch_size, shuffle=True, drop_last=True, pin_memory=device == "cuda")
    torch.manual_seed(0)
    for _ in range(epochs):
        model.train()
        for batch, classes in loader:
            optimiser.zero_grad()
            logits = model(batch.to(device, non_blocking=True))
            targets = classes.to(device, non_blocking=True)
            cross_entropy(logits, targets, label_smoothing=fitted.label_smoothing).backward()
            optimiser.step()
        with torch.no_grad():
            logits = model.eval()(windows[:held_back].to(device))
            require(math.isfinite(cross_entropy(logits, labels[:held_back].to(device))), "the loop diverged")
    return model


def time_training(defaults, length, device):
    """Time `fit`, with each setting of a GPU, beside a plain loop. All must learn."""
    sizes = SIZES[device]
    X, y = waves(sizes.windows, 0, length)
    X_test, y_test = waves(200, 1, length)
    settings = {"defaults": {}}
    if device == "cuda":
        settings |= {"no graph": {"cuda_graph": False}, "mixed precision": {"mixed_precision": True}}
    # A first short fit of each loads the kernels.
    few = X[:360], y[:360]
    warmed = [network(defaults, device, 1, **changes).fit(*few) for changes in settings.values()]
    plain_loop(warmed[0], *few, 1)

    plain_s, model = wall_seconds(partial(plain_loop, warmed[0], X, y, sizes.epochs), device)
    with torch.no_grad():
        predicted = model(torch.tensor(X_test[:, None], device=device)).argmax(dim=1).cpu().numpy()
    plain_accuracy = np.mean(predicted == y_test)
    figures = [f"plain loop {plain_s:.2f} s, accuracy {plain_accuracy:.2f}"]
    accuracies = [plain_accuracy]
    for name, changes in settings.items():
        estimator = network(defaults, device, sizes.epochs, **changes)
        seconds, _ = wall_seconds(partial(estimator.fit, X, y), device)
        accuracies.append(estimator.score(X_test, y_test))
        figures.append(f"{name} {seconds:.2f} s ({plain_s / seconds:.2f}x), accuracy {accuracies[-1]:.2f}")
    require(min(accuracies) > LEARNT, f"one did not learn: {'; '.join(figures)}")
    return "; ".join(figures)


def all_checks(device):
    """Return each check by its name. Those that use the profiler come last, so it cannot slow a timing."""
    networks = built_in_networks()
    checks = {"the device is found": check_device_is_found}
    for name, defaults in networks.items():
        checks[f"{name} follows the CPU and repeats itself"] = partial(check_course, defaults)
        checks[f"{name} as a graph"] = partial(check_graph, defaults, False)
        checks[f"{name} as a graph, in mixed precision"] = partial(check_graph, defaults, True)
    for length in SIZES[device].lengths:
        for name, defaults in networks.items():
            checks[f"{name} training on {length} bins"] = partial(time_training, defaults, length)
    checks["xgboost training"] = time_xgboost
    for name, defaults in networks.items():
        checks[f"{name} costs"] = partial(check_network_costs, defaults)
    checks["xgboost costs"] = check_xgboost_costs
    return checks


def outcome(check, device):
    """Run one check, and return its status and its figures or what went wrong."""
    try:
        return "passed", check(device)
    except NotRun as reason:
        return "skipped", str(reason)
    except AssertionError as failure:
        return "FAILED", str(failure)
    except Exception as error:
        traceback.print_exc()
        return "FAILED", repr(error)


def main():
    """Run the checks that the command line asks for, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SIZES, default="cuda", help="cpu is a small dry run")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="a part of a check's name")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA GPU here. For a dry run, add --device cpu.")
    checks = all_checks(options.device)
    checks = {name: checks[name] for name in checks if any(text in name for text in options.only)}
    if not checks:
        parser.error(f"No check has {' or '.join(options.only)} in its name.")
    print(f"PyTorch {torch.__version__} on {options.device}")
    start = time.monotonic()
    statuses = []
    for name, check in checks.items():
        is_late = time.monotonic() - start > LAST_START_S
        status, text = ("FAILED", "not reached in time") if is_late else outcome(check, options.device)
        statuses.append(status)
        print(f"{status:8}{name}: {text}", flush=True)
    counts = ", ".join(f"{statuses.count(each)} {each.lower()}" for each in ("passed", "skipped", "FAILED"))
    print(f"{counts} in {time.monotonic() - start:.0f} s")
    return int("FAILED" in statuses)


if __name__ == "__main__":
    sys.exit(main())
