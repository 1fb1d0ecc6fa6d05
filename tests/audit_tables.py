"""Simulated honest tables of many kinds, and the leaks that are planted in them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from helpers import task_data
from scipy.special import expit, softmax

from kevbench.api.own_data import own_task
from kevbench.auditing.run import audit_of

CLASSES = np.array(["AGN", "CV", "YSO", "HMXB", "LMXB", "pulsar", "star", "SNR", "cluster", "nova"])
MARGINALS = {
    "normal": lambda x, random: x,
    "magnitude": lambda x, random: (18 + x).round(2),
    "coarse": lambda x, random: x.round(1),
    "flux": lambda x, random: np.exp(x) * 10.0 ** random.integers(-16, 45),
    "heavy tails": lambda x, random: x + 0.5 * random.standard_t(2, len(x)),
    "counts": lambda x, random: random.poisson(np.exp(random.uniform(0, 5) + 0.5 * x)),
    "fraction": lambda x, random: expit(x).round(3),
    "floor": lambda x, random: np.maximum(x, np.quantile(x, random.uniform(0.1, 0.6))),
    "gaps": lambda x, random: np.where(random.random(len(x)) < expit(-1 - x), np.nan, x),
    "flag": lambda x, random: (x + random.normal(size=len(x)) > np.median(x)) * 1,
    "category": lambda x, random: pd.qcut(x + random.normal(size=len(x)), 4, [*"abcd"]).astype(str),
}


class Case(NamedTuple):
    table: pd.DataFrame
    group: str
    traits: tuple[str, ...] = ()


def honest_table(random, most_rows=5000, may_repeat_objects=True):
    """Objects of 2 to 10 unequal classes, with 3 to 20 measurements that may be correlated."""
    count = random.integers(2, 11)
    objects = int(np.exp(random.uniform(np.log(max(60, 15 * count)), np.log(most_rows))))
    width = random.integers(3, 21)
    extra = random.choice(count, objects - 10 * count, p=random.dirichlet(np.full(count, 2)))
    classes = random.permutation(np.append(np.repeat(np.arange(count), 10), extra))
    centres = random.normal(size=(count, width)) * random.uniform(0.1, 1)
    traits = ["2 classes" if count == 2 else "3 to 10 classes", "under 300 objects" * (objects < 300)]
    if random.random() < 0.5:
        # Adjacent classes are 1 to 4 standard deviations apart in the first column.
        steps = random.uniform(1, 4, count)
        centres[:, 0] = random.permutation(np.cumsum(steps) - steps.sum() * random.random())
        traits.append("a strong predictor")
    loadings = random.uniform(-0.6, 0.6, (2, width)) * (random.random() < 0.7)
    scatter = random.normal(size=(objects, 2)) @ loadings
    scatter += random.normal(size=(objects, width)) * np.sqrt(1 - (loadings**2).sum(axis=0))
    latent = centres[classes] + scatter * np.exp(random.normal(0, 0.2, (count, width)))[classes]
    owners = np.arange(objects)
    if may_repeat_objects and objects < most_rows / 4 and random.random() < 0.3:
        owners = np.repeat(owners, random.integers(1, 8, objects))
        latent = latent[owners] + random.normal(0, 0.3, (len(owners), width))
        traits.append("several rows an object")
    kinds = random.choice(list(MARGINALS), width)
    kinds[:2] = random.choice(list(MARGINALS)[:6], 2)
    table = pd.DataFrame({f"x{n}": MARGINALS[kind](latent[:, n], random) for n, kind in enumerate(kinds)})
    table["label"] = CLASSES[classes[owners]]
    table["object"] = [f"J{number}" for number in owners]
    if random.random() < 0.3:
        table["ra"] = random.uniform(0, 60, objects)[owners]
        table["dec"] = random.uniform(-20, 20, objects)[owners]
    if random.random() < 0.3:
        table["obsid"] = random.integers(10_000, 10_000 + objects // 3, objects)[owners]
    if order := random.choice(["", "label", "x0"]):
        table = table.sort_values(order, ignore_index=True)
        traits.append("sorted by class" if order == "label" else "sorted by a measurement")
    if random.random() < 0.3:
        table["n"] = np.arange(len(table))
    return Case(table, "object" if len(owners) > objects else "none", tuple(filter(None, traits)))


def _codes(table, random):
    codes, classes = pd.factorize(table["label"])
    return random.permutation(len(classes))[codes]


def _mistaken(codes, share, random):
    return np.where(random.random(len(codes)) < share, random.permutation(codes), codes)


def _noisy_copy(noise):
    def plant(table, random):
        return _codes(table, random) + random.integers(2) + random.normal(0, noise, len(table))

    return plant


def _subtype(table, random):
    return _codes(table, random) * 1000 + random.integers(random.integers(2, 60), size=len(table))


def _arbitrary_subtype(table, random):
    subtypes = _codes(table, random) * 3 + random.integers(3, size=len(table))
    return random.permutation(100)[subtypes]


def _running_number(table, random):
    numbers = np.cumsum(random.integers(0, 30, len(table)))
    return numbers[np.argsort(np.argsort(_codes(table, random), kind="stable"))]


def _reference(table, random):
    papers = _codes(table, random) * 100 + random.zipf(2, len(table)).clip(max=99)
    return [f"paper {number}" for number in papers]


def _probability(table, random):
    codes = _codes(table, random)
    logits = 2 * random.normal(size=(len(table), codes.max() + 1))
    logits[np.arange(len(table)), codes] += 8
    return softmax(logits, axis=1)[:, 0]


def _storm_time(table, random):
    """Each class comes in storms of about eight rows, at random times."""
    place = table.groupby("label").cumcount() // 8
    storms = pd.factorize(table["label"] + place.astype(str))[0]
    return 1e7 * random.random(len(table))[storms] + 100 * random.random(len(table))


PLANTED_COLUMNS = {
    "the label as a code": _codes,
    "that code, with 60% of it missing": lambda t, r: np.where(r.random(len(t)) < 0.6, np.nan, _codes(t, r)),
    "the label in other words, 10% of it shuffled": lambda t, r: np.array([*"pqrstuvwxy"])[
        _mistaken(_codes(t, r), 0.1, r)
    ],
    "the label's names, 40% of them shuffled": lambda t, r: _mistaken(t["label"].to_numpy(), 0.4, r),
    "the label plus noise of 0.1 steps": _noisy_copy(0.1),
    "the label plus noise of 0.3 steps": _noisy_copy(0.3),
    "the label plus noise of 0.5 steps": _noisy_copy(0.5),
    "a subtype's code, in a range for each class": _subtype,
    "a subtype's code, in no order": _arbitrary_subtype,
    "a running number with gaps, in order of class": _running_number,
    "the paper that gave the label": _reference,
    "a flag for one class": lambda t, r: (_codes(t, r) == 0) * 1,
    "a value that only one class has": lambda t, r: np.where(_codes(t, r) == 0, r.random(len(t)), np.nan),
    "a classifier's probability of one class": _probability,
    "a value that only 80% of one class have": lambda t, r: np.where(
        (_codes(t, r) == 0) & (r.random(len(t)) < 0.8), r.random(len(t)), np.nan
    ),
    "a time, where each class comes in storms": _storm_time,
}


def _repeated(table, random, jitter):
    """Some or all of the objects several times over, with a little noise in their first two measurements."""
    repeats = np.where(random.random(len(table)) < random.uniform(0.2, 1), random.integers(2, 6), 1)
    rows = table.loc[table.index.repeat(repeats)].drop(columns=["ra", "dec", "obsid", "n"], errors="ignore")
    rows = rows.sample(frac=1, random_state=random).reset_index(drop=True)
    for name in rows.select_dtypes("number") if jitter else ():
        rows[name] = rows[name] * random.normal(1, jitter, len(rows))
    return rows


def _positions(rows, random, spread_deg):
    objects = pd.factorize(rows["object"])[0]
    places = random.uniform(-60, 60, (len(rows), 2))[objects] + random.normal(0, spread_deg, (len(rows), 2))
    return rows.assign(ra=places[:, 0] + 90, dec=places[:, 1])


PLANTED_REPEATS = {
    "copies of rows": lambda t, r: _repeated(t, r, 0),
    "copies that differ in a date": lambda t, r: _repeated(t, r, 0).assign(
        mjd=lambda rows: r.uniform(50_000, 60_000, len(rows))
    ),
    "one object's rows, with its name": lambda t, r: _repeated(t, r, 0.01).eval("desig = object"),
    "one object's rows, with its number": lambda t, r: _repeated(t, r, 0.01).assign(
        desig=lambda rows: r.permutation(10 * len(rows))[pd.factorize(rows["object"])[0]]
    ),
    "one object's rows, at one position": lambda t, r: _positions(_repeated(t, r, 0.01), r, 1e-5),
    "neighbours on the sky of one class": lambda t, r: _positions(_repeated(t, r, 0.01), r, 0.1),
    "nearly equal rows, with no name or position": lambda t, r: _repeated(t, r, 0.001),
}

# In a small table these are no plainer than what honest measurements often show.
FAINT = (
    "the label plus noise of 0.5 steps",
    "a time, where each class comes in storms",
    "nearly equal rows, with no name or position",
)


def audited(table, group, folder, **options):
    """The task's data, and the leaks that would stop a run."""
    drop = options.get("drop", ())
    data = task_data(own_task(table, "label", group, drop, options.get("keep", ()), {}, folder))
    findings = audit_of(data, with_probes=False).findings
    return data, [finding for finding in findings if finding.level == "leak"]


def is_caught(kind, random, folder, most_rows=5000):
    """Whether a leak planted in an honest table is mended, or stops the run with a finding about it."""
    if kind in PLANTED_COLUMNS:
        table, group, _ = honest_table(random, most_rows, may_repeat_objects=False)
        data, leaks = audited(table.assign(z=PLANTED_COLUMNS[kind](table, random)), group, folder)
        return "z" not in data.inputs or any("'z'" in leak.text for leak in leaks)
    table = honest_table(random, max(200, most_rows // 3), may_repeat_objects=False).table
    rows = PLANTED_REPEATS[kind](table, random)
    data, leaks = audited(rows.drop(columns="object"), "none", folder)
    objects = rows["object"].to_numpy()[data.samples["id"].astype(int) - 1]
    is_parted = data.samples["fold"].groupby(objects).nunique() > 1
    return is_parted.mean() < 0.02 or any("'desig'" in leak.text or "sky" in leak.check for leak in leaks)
