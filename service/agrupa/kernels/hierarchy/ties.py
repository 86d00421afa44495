"""The tie rule: of equally close pairs, the one with the lowest rows comes first."""

from agrupa.kernels.jit import Indices, indices, inline, kernel

# A rank holds two row numbers in one int64, so each gets half of the bits.
_ROW_BITS = 32


@inline
def pair_rank(first: float, second: float) -> int:
    """A number that orders pairs of rows by their lower row, then by their higher one."""
    return (int(min(first, second)) << _ROW_BITS) + int(max(first, second))


@kernel
def _rank_pairs(first: Indices, second: Indices, ranks: Indices) -> None:
    for pair in range(len(ranks)):
        ranks[pair] = pair_rank(first[pair], second[pair])


def pair_ranks(first: Indices, second: Indices) -> Indices:
    """The `pair_rank` of each pair (m,), from two arrays of row numbers (m,)."""
    ranks = indices(len(first))
    _rank_pairs(first, second, ranks)
    return ranks
