"""Progress of long work, on standard error if that is a terminal."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm  # type: ignore[import-untyped]

Item = TypeVar("Item")

_SECONDS_OF_SHORT_WORK = 0.5
_COUNTED = "{desc} {percentage:3.0f}% |{bar:24}| {n}/{total} [{elapsed}]"


class ProgressBar(tqdm):  # type: ignore[misc]
    """A context manager, whose line is gone afterwards. Without a `total` it is only the label."""

    monitor_interval = 0  # or a thread of tqdm's would stay behind in the user's process

    def __init__(self, label: str, total: int | None = None, **options: Any) -> None:
        layout = "{desc}" if total is None else _COUNTED
        super().__init__(
            desc=label, total=total, bar_format=layout, leave=False, disable=None, **options
        )
        self._steps_begun = 0

    def begin_step(self, label: str) -> None:
        """For steps so long that each has its own label. It ends the one before."""
        self.n = self._steps_begun
        self._steps_begun += 1
        self.set_description_str(label)


ProgressBar.set_lock(threading.RLock())  # tqdm's own would make a semaphore for other processes


def with_progress(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Work that is over in a moment draws nothing."""
    with ProgressBar(label, total, delay=_SECONDS_OF_SHORT_WORK, miniters=1) as bar:
        for item in items:
            yield item
            bar.update()
