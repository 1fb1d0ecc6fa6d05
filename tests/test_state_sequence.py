from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kevbench.estimators.change_points import ChangePoints
from kevbench.estimators.kernel_kmeans import KernelKMeans
from kevbench.estimators.state_sequence import StateSequence
from kevbench.signal.viterbi import cheapest_path, state_probabilities

HARDNESS = {"hard": 1.0, "intermediate": 0.45, "soft": 0.1}
CANONICAL = (
    ("hard-rise", 30),
    ("intermediate-rise", 10),
    ("soft", 60),
    ("intermediate-decay", 10),
    ("hard-decay", 20),
)


def outburst(course=CANONICAL, per_day=1, error=0.02):
    names = np.repeat([name for name, _ in course], [days * per_day for _, days in course])
    true = np.array([HARDNESS[name.partition("-")[0]] for name in names])
    return pd.DataFrame(
        {
            "mjd": 58000 + np.arange(len(names)) / per_day,
            "flux": np.hanning(len(names)) + 0.1,
            "hardness": true + np.random.default_rng(0).normal(0, error, len(names)),
            "hardness_err": error,
            "truth": names,
        }
    )


def names(days, **options):
    fitted = StateSequence(**options).fit(days.drop(columns="truth"))
    return pd.Series(np.array(fitted.cluster_names_, object)[fitted.labels_], days.index).fillna("")


@given(st.integers(1, 6), st.integers(1, 4), st.none() | st.integers(1, 5), st.integers(0, 10**6))
def test_the_path_is_as_cheap_as_brute_force_finds(times, states, count, seed):
    random = np.random.default_rng(seed)
    costs = np.where(random.random((times, states)) < 0.2, np.inf, random.normal(size=(times, states)))
    costs[:, 0] = random.normal(size=times)
    step_costs, steps = random.random(times), random.integers(3, size=(states, states))

    def rank(path):
        total = costs[np.arange(times), path].sum() + (step_costs[1:] * steps[path[:-1], path[1:]]).sum()
        return np.isinf(total), 0 if count is None else abs(len(set(path)) - count), total

    best = min(rank(np.array(path)) for path in product(range(states), repeat=times))
    assert rank(cheapest_path(costs, step_costs, steps, count)) == pytest.approx(best)


@pytest.mark.parametrize(
    "course",
    [
        CANONICAL,
        CANONICAL[:3],
        CANONICAL[2:],
        (*CANONICAL[:3], ("intermediate-decay", 8), ("soft", 12), *CANONICAL[3:]),
    ],
    ids=["canonical", "still soft", "rise missed", "soft again"],
)
def test_it_finds_and_names_the_states_without_being_told_how_many(course):
    days = outburst(course)
    assert list(names(days)) == list(days["truth"])


@given(st.integers(1, 5), st.integers(1, 4), st.integers(0, 10**6))
def test_the_probabilities_are_those_of_a_sum_over_every_path(times, states, seed):
    random = np.random.default_rng(seed)
    costs = np.where(random.random((times, states)) < 0.2, np.inf, random.normal(size=(times, states)))
    costs[:, 0] = random.normal(size=times)
    step_costs = random.random(times)
    steps = random.integers(3, size=(states, states))
    weights = np.zeros((times, states))
    for path in map(np.array, product(range(states), repeat=times)):
        total = costs[np.arange(times), path].sum() + (step_costs[1:] * steps[path[:-1], path[1:]]).sum()
        weights[np.arange(times), path] += np.exp(-total)
    expected = weights / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(state_probabilities(costs, step_costs, steps), expected, atol=1e-12)


@pytest.mark.parametrize("count", [None, 5, 7])
def test_each_row_has_probabilities_that_are_in_doubt_only_at_a_blurred_transition(count):
    days = outburst()
    days.loc[38:42, "hardness_err"] = 5.0
    days = days.sample(frac=1, random_state=0)
    found = StateSequence(count).fit(days).probabilities_
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert (found.idxmax(axis=1) == days["truth"]).mean() > 0.95
    assert found.loc[40].max() < 0.8
    assert found.loc[70, "soft"] > 0.99


HARD_ONLY = (("hard-rise", 30), ("hard-decay", 30))
SOFT_ONLY = (("soft", 60),)


@pytest.mark.parametrize("course", [HARD_ONLY, SOFT_ONLY], ids=["hard", "soft"])
def test_hardness_alone_cannot_name_an_outburst_with_no_transition(course):
    days = outburst(course)
    assert set(names(days)) == {""}
    assert StateSequence().fit(days).probabilities_["unnamed"].min() > 0.99


def test_without_a_hard_state_only_the_soft_days_are_named():
    days = outburst()[30:110]
    assert list(names(days)) == list(days["truth"].where(days["truth"] == "soft", ""))


@pytest.mark.parametrize(
    ("column", "hard", "intermediate", "soft"),
    [("rms", 0.3, 0.12, 0.02), ("photon_index", 1.6, 2.1, 2.5), ("high_energy_colour", 0.45, 0.22, 0.08)],
)
def test_an_absolute_measurement_names_what_hardness_cannot(column, hard, intermediate, soft):
    values = {"hard": hard, "intermediate": intermediate, "soft": soft}
    for days in (outburst(HARD_ONLY), outburst(SOFT_ONLY), outburst()[30:110]):
        level = days["truth"].str.partition("-")[0]
        assert list(names(days.assign(**{column: level.map(values)})).str.partition("-")[0]) == list(level)


def test_a_cold_disk_tells_against_the_soft_state():
    days = outburst()
    days.loc[100:109, "hardness"] = 0.22
    assert set(names(days)[100:110]) == {"soft"}
    cold = days.assign(disk_temperature=np.where(days["truth"] == "soft", 0.8, 0.15))
    assert set(names(cold)[100:110]) == {"intermediate-decay"}


def test_a_failed_outburst_that_softens_at_its_peak_has_no_soft_state():
    days = outburst(HARD_ONLY)
    days.loc[25:34, "hardness"] -= 0.45
    assert list(names(days).str.partition("-")[0]) == ["hard"] * 25 + ["intermediate"] * 10 + ["hard"] * 25


def test_a_hardness_from_minus_one_to_one_gives_the_same_states():
    days = outburst().drop(columns="hardness_err")
    days["hardness"] = (days["hardness"] - 1) / (days["hardness"] + 1)
    assert list(names(days)) == list(days["truth"])


@pytest.mark.parametrize(
    "options", [{"n_segments": 5}, {"penalty": 0.3}, {"n_segments": 5, "kernel": "rbf"}], ids=str
)
def test_ruptures_finds_the_steps_in_shuffled_rows(options):
    days = outburst().sample(frac=1, random_state=0)
    found = ChangePoints(**options).fit_predict(days)
    assert list(found) == list(days["truth"].map([name for name, _ in CANONICAL].index))


@pytest.mark.parametrize("count", [1, 4, 6])
def test_ruptures_gives_the_segments_asked_of_a_short_table_with_gaps(count):
    days = outburst()[27:33].assign(rms=[np.nan, 0.3, np.nan, 0.1, 0.1, np.nan], photon_index=np.nan)
    assert len(set(ChangePoints(count, signal="all", min_size=5).fit_predict(days))) == count


@pytest.mark.parametrize("count", range(1, 8))
def test_it_uses_as_many_states_as_it_is_given(count):
    assert len(set(StateSequence(count).fit_predict(outburst()))) == count


def test_a_badly_measured_stretch_is_ignored_and_a_well_measured_one_is_not():
    days = outburst()
    days.loc[80:83, "hardness"] = 0.5
    assert set(names(days)[80:84]) == {"intermediate-decay"}
    days.loc[80:83, "hardness_err"] = 0.5
    assert set(names(days)[80:84]) == {"soft"}


def test_gaps_order_repeats_units_and_absent_errors_change_nothing():
    days = outburst().drop(index=range(25, 45))
    mixed = pd.concat([days, days[::7]], ignore_index=True).sample(frac=1, random_state=0)
    mixed = mixed.drop(columns="hardness_err").assign(
        hardness=mixed["hardness"] * 40, flux=mixed["flux"] * 1e-9
    )
    assert list(names(mixed)) == list(mixed["truth"])


def test_a_type_b_qpo_marks_an_intermediate_state_that_hardness_alone_would_miss():
    days = outburst()
    days.loc[30:39, "hardness"] = 0.18
    assert set(names(days)[30:40]) == {"soft"}
    assert set(names(days.assign(qpo=np.where(days.index.isin(range(30, 40)), "B", "none")))[30:40]) == {
        "intermediate-rise"
    }


def test_ten_thousand_noisy_observations_do_not_flicker():
    days = outburst(per_day=80, error=0.1)
    found = names(days)
    assert (found != found.shift()).sum() == len(CANONICAL)
    assert (found == days["truth"]).mean() > 0.99


def test_kernel_kmeans_parts_a_ring_from_its_centre():
    angle = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    labels = KernelKMeans(2, gamma=3, random_state=0).fit_predict(np.vstack([ring, 0.1 * ring]))
    assert len(set(labels[:60])) == len(set(labels[60:])) == 1 != len(set(labels))
