"""A tournament tree: a priority queue that finds the cluster with the closest pair.

For m clusters, `winners` is (2m,). Cluster i enters at position m + i, and position j holds the winner of
positions 2j and 2j + 1. The lower of two `costs` (m,) wins, and then the lower of two `ranks` (m,).
"""

from agrupa.kernels.jit import Indices, Vector, inline


@inline
def _play(winners: Indices, costs: Vector, ranks: Indices, match: int) -> None:
    a = winners[2 * match]
    b = winners[2 * match + 1]
    b_wins = costs[b] < costs[a] or (costs[b] == costs[a] and ranks[b] < ranks[a])
    winners[match] = b if b_wins else a


@inline
def play_all(winners: Indices, costs: Vector, ranks: Indices) -> None:
    """Fill `winners` from scratch, in O(m) time."""
    count = len(winners) // 2
    for cluster in range(count):
        winners[count + cluster] = cluster
    for match in range(count - 1, 0, -1):
        _play(winners, costs, ranks, match)


@inline
def replay(winners: Indices, costs: Vector, ranks: Indices, cluster: int) -> None:
    """Update `winners` after one cluster's cost or rank has changed, in O(log m) time."""
    match = (len(winners) // 2 + cluster) // 2
    while match > 0:
        _play(winners, costs, ranks, match)
        match //= 2


@inline
def champion(winners: Indices) -> int:
    """The cluster with the lowest cost."""
    return int(winners[1])
