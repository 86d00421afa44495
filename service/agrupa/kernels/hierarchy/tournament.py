"""A tournament tree over clusters: the one with the closest pair is at position 1.

Pairs compare by cost, then by `rank`, which encodes their first rows: that is the tie rule.
"""

from agrupa.kernels.jit import Indices, Vector, inline


@inline
def pair_rank(first: float, second: float) -> int:
    return (int(min(first, second)) << 32) + int(max(first, second))


@inline
def _play(winners: Indices, cost: Vector, rank: Indices, match: int) -> None:
    a, b = winners[2 * match], winners[2 * match + 1]
    winners[match] = b if cost[b] < cost[a] or (cost[b] == cost[a] and rank[b] < rank[a]) else a


@inline
def play_all(winners: Indices, cost: Vector, rank: Indices) -> None:
    count = len(winners) // 2
    for slot in range(count):
        winners[count + slot] = slot
    for match in range(count - 1, 0, -1):
        _play(winners, cost, rank, match)


@inline
def replay(winners: Indices, cost: Vector, rank: Indices, slot: int) -> None:
    match = (len(winners) // 2 + slot) // 2
    while match:
        _play(winners, cost, rank, match)
        match //= 2
