"""Decoding of a hidden Markov sequence: its cheapest path, and the probability of each state."""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from kevbench.signal.arrays import FloatArray, IndexArray


def cheapest_path(
    costs: FloatArray, step_costs: FloatArray, steps: FloatArray, count: int | None
) -> IndexArray:
    """Return the state at each time, by Viterbi's algorithm over pairs of a state and the set used so far.

    Being in state s at time t costs `costs[t, s]`. Coming from state r adds `step_costs[t] * steps[r, s]`.
    The path uses exactly `count` different states, or as near to that as is possible; any number if None.
    """
    totals, origins = _sweep(*(np.ascontiguousarray(array, float) for array in (costs, step_costs, steps)))
    if count is not None:
        miss = np.abs(np.bitwise_count(np.arange(len(totals))).astype(int) - count)
        totals[miss != miss[np.isfinite(totals).any(axis=1)].min()] = np.inf
    used, state = divmod(int(totals.argmin()), totals.shape[1])
    path = np.empty(len(costs), np.intp)
    for time in reversed(range(len(costs))):
        path[time] = state
        previous, was_new = divmod(int(origins[time, used, state]), 2)
        used ^= was_new << state
        state = previous
    return path


def state_probabilities(costs: FloatArray, step_costs: FloatArray, steps: FloatArray) -> FloatArray:
    """Return the probability of each state (columns) at each time (rows), by the forward-backward algorithm.

    Paths cost as in `cheapest_path`, and the probability of each is proportional to exp(-cost).
    """
    costs, step_costs, steps = (np.ascontiguousarray(array, float) for array in (costs, step_costs, steps))
    before = _arrival_weights(costs, step_costs, steps)
    # Going backwards, the step into a time is the one that left it.
    after = _arrival_weights(costs[::-1].copy(), np.roll(step_costs[::-1], 1), steps.T.copy())[::-1]
    return np.asarray(softmax(before - costs + after, axis=1))


@numba.njit("(f8[:, ::1], f8[::1], f8[:, ::1])", cache=True)
def _arrival_weights(costs: FloatArray, step_costs: FloatArray, steps: FloatArray) -> FloatArray:
    """The log of the summed weight of all paths into each state at each time, before its own cost."""
    times, states = costs.shape
    weights = np.full((times, states), -np.inf)
    weights[0] = 0.0
    for time in range(1, times):
        for state in range(states):
            for previous in range(states):
                cost = costs[time - 1, previous] + step_costs[time] * steps[previous, state]
                weights[time, state] = np.logaddexp(weights[time, state], weights[time - 1, previous] - cost)
    return weights


@numba.njit("(f8[:, ::1], f8[::1], f8[:, ::1])", cache=True)
def _sweep(
    costs: FloatArray, step_costs: FloatArray, steps: FloatArray
) -> tuple[FloatArray, NDArray[np.uint8]]:
    times, states = costs.shape
    totals = np.full((2**states, states), np.inf)
    origins = np.zeros((times, 2**states, states), np.uint8)
    for state in range(states):
        totals[1 << state, state] = costs[0, state]
    for time in range(1, times):
        before = totals
        totals = np.full_like(before, np.inf)
        for used in range(2**states):
            for previous in range(states):
                if before[used, previous] == np.inf:
                    continue
                for state in range(states):
                    total = (
                        before[used, previous]
                        + step_costs[time] * steps[previous, state]
                        + costs[time, state]
                    )
                    now_used = used | 1 << state
                    if total < totals[now_used, state]:
                        totals[now_used, state] = total
                        origins[time, now_used, state] = 2 * previous + (now_used != used)
    return totals, origins
