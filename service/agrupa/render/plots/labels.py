"""Users' names, made short enough for a plot and still told apart."""

import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def _line(text: object) -> str:
    return _UNPRINTABLE.sub(" ", str(text))


def label(text: object, most: int = 32) -> str:
    """A text on one line. A long one loses its middle, since names often differ only at the end."""
    line = _line(text)
    tail = min(9, most // 3)
    return line if len(line) <= most else f"{line[: most - tail - 1]}…{line[-tail:]}"


def _by_difference(lines: list[str], most: int) -> list[str]:
    """For names that begin and end alike: a little of their start, and the words from where they differ."""
    shared = os.path.commonprefix(lines)  # noqa: RUF071 (they are not paths)
    start = shared.rfind(" ") + 1
    if len(shared) - start > most // 3:
        start = len(shared) - most // 6
    head = f"{shared[: most // 4].rstrip()}…"
    room = most - len(head)
    rests = [line[start:] for line in lines]
    if start <= len(head) or room < 4:
        return [label(line, most) for line in lines]
    return [head + rest for rest in _told_apart(rests, [_cut(rest, room) for rest in rests], room)]


def _cut(line: str, most: int) -> str:
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _told_apart(lines: list[str], shortened: list[str], most: int) -> list[str]:
    alike = defaultdict(set)
    for line, short in zip(lines, shortened, strict=True):
        alike[short].add(line)
    better: dict[str, str] = {}
    for group in (sorted(own) for own in alike.values() if len(own) > 1):
        better.update(zip(group, _by_difference(group, most), strict=True))
    return [better.get(line, short) for line, short in zip(lines, shortened, strict=True)]


def labels(texts: Iterable[object], most: int = 32) -> list[str]:
    """As `label`, but different texts never get the same one."""
    lines = list(map(_line, texts))
    shortened = _told_apart(lines, [label(line, most) for line in lines], most)
    owners: dict[str, list[str]] = defaultdict(list)
    for line, short in dict(zip(lines, shortened, strict=True)).items():
        owners[short].append(line)
    return [
        short if len(owners[short]) == 1 else f"{short} ({owners[short].index(line) + 1})"
        for line, short in zip(lines, shortened, strict=True)
    ]


def wrapped(line: str, width: int) -> str:
    """On as many lines as it takes."""
    return "\n".join(textwrap.wrap(line, width))
