"""Each cluster's rows and merges, listed in an order in which its distances can be worked out again."""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Indices, indices, inline

END = -1


class Members(NamedTuple):
    """Linked lists of nodes, which are the n rows and then the merges. A merge comes after both of its parts.

    The larger part comes first, so that no more than log₂ n + 1 parts ever wait for their merge.
    """

    first: Indices  # by cluster
    last: Indices  # by cluster
    following: Indices  # by node; END after the last


def lone_members(count: int) -> Members:
    """Each of `count` rows as a cluster."""
    return Members(np.arange(count), np.arange(count), indices(2 * count, END))


def most_waiting(count: int) -> int:
    """How many parts of a cluster of up to `count` rows can wait for their merge at once."""
    return count.bit_length()


@inline
def join_members(members: Members, larger: int, smaller: int, step: int) -> None:
    """Join two clusters' lists by merge number `step`. The lower cluster gets the whole."""
    merge = len(members.first) + step
    members.following[members.last[larger]] = members.first[smaller]
    members.following[members.last[smaller]] = merge
    merged = min(larger, smaller)
    members.first[merged] = members.first[larger]
    members.last[merged] = merge


@inline
def next_rows(members: Members, node: int, out: Indices) -> tuple[int, int]:
    """Fill `out` with the rows from `node` on, as far as they go. Returns how many, and the node to go on from."""
    count = 0
    while node != END and count < len(out):
        if node < len(members.first):
            out[count] = node
            count += 1
        node = members.following[node]
    return count, node
