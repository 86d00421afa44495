"""A tree in the Newick format, which phylogeny programs read."""

import re
from collections.abc import Sequence

from agrupa.kernels.hierarchy.tree import Tree
from agrupa.tables.raw import as_text

# Without quotes, an underscore would be read as a space.
_PLAIN_NAME = re.compile(r"[^\s()\[\]':;,_]+")


def _name(value: object) -> str:
    name = "" if value is None else re.sub(r"[\r\n]", " ", as_text(value))
    return name if _PLAIN_NAME.fullmatch(name) else "'" + name.replace("'", "''") + "'"


def newick(tree: Tree, names: Sequence[object]) -> str:
    """A branch's length is the difference in height between its two ends."""
    count = len(names)
    children = tree.matrix[:, :2].astype(int).tolist()
    heights: list[float] = [0.0] * count + tree.heights.tolist()
    pieces = []
    # Nodes to write, and the text that follows them. A stack, since a chain is as deep as it has rows.
    waiting: list[int | str] = [";", 2 * count - 2]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif node < count:
            pieces.append(_name(names[node]))
        else:
            left, right = children[node - count]
            pieces.append("(")
            waiting += [
                f":{heights[node] - heights[right]!r})",
                right,
                f":{heights[node] - heights[left]!r},",
                left,
            ]
    return "".join(pieces)
