import time

import pytest


@pytest.fixture
def side_by_side(benchmark):
    """Times the peer and then kevbench, each at its best of `rounds`, and prints the ratio."""

    def compare(ours, peer, peer_name, rounds=1):
        peer_seconds = float("inf")
        for _ in range(rounds):
            start = time.perf_counter()
            peer_result = peer()
            peer_seconds = min(peer_seconds, time.perf_counter() - start)
        our_result = benchmark.pedantic(ours, rounds=rounds)
        our_seconds = benchmark.stats["min"]
        ratio = peer_seconds / our_seconds
        benchmark.extra_info |= {
            "peer": peer_name,
            "peer_s": peer_seconds,
            "ratio": ratio,
        }
        print(f"\nkevbench {our_seconds:.3g} s, {peer_name} {peer_seconds:.3g} s: {ratio:.2f}x")
        return our_result, peer_result

    return compare
