"""What a person at a terminal sees while waiting. Elsewhere, standard error has only warnings and refusals."""

import sys
import threading

from tqdm import tqdm  # type: ignore[import-untyped]

_LAYOUT = "{desc:<16}{percentage:3.0f}%|{bar}| {elapsed}"
# A size that fits any terminal. Some report none, and tqdm would draw nothing there.
_COLUMNS = 60
_ROWS = 20

# tqdm's own lock works across processes, and is reported as leaked when a signal ends this one.
tqdm.set_lock(threading.RLock())


def announce_compiling() -> None:
    """Explain the long wait of a first run."""
    if sys.stderr.isatty():
        print("Compiling kernels for this CPU. This happens once, and takes about a minute.", file=sys.stderr)


class ProgressBar:
    """A bar for the stage that a job is in. It appears with the first report, and leaves no trace."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._is_wanted = sys.stderr.isatty()

    def show(self, stage: str, fraction: float) -> None:
        """Move the bar. A new stage is drawn at once; within one, tqdm limits how often."""
        if not self._is_wanted:
            return
        if self._bar is None:
            self._bar = tqdm(
                desc=stage, total=1, bar_format=_LAYOUT, ncols=_COLUMNS, nrows=_ROWS, miniters=0, leave=False
            )
        self._bar.n = fraction
        if stage == self._bar.desc:
            self._bar.update(0)
        else:
            self._bar.set_description_str(stage)

    def close(self) -> None:
        """Remove the bar for good."""
        self._is_wanted = False
        if self._bar is not None:
            self._bar.close()
