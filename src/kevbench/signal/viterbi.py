"""The cheapest path through a sequence of states, with a chosen number of them in use."""

import numba
import numpy as np
from numpy.typing import NDArray

from kevbench.signal.arrays import FloatArray, IndexArray


def cheapest_path(
    costs: FloatArray, step_costs: FloatArray, steps: FloatArray, count: int | None
) -> IndexArray:
    """The state at each time, by Viterbi's algorithm over pairs of a state and the set of states used so far.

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
        used, state = used ^ (was_new << state), previous
    return path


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
        before, totals = totals, np.full_like(totals, np.inf)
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
