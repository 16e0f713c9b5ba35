"""What each attempt is doing: live on a terminal, and as plain lines anywhere else."""

import os
import sys
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from nightowl_base.secrets import without_credentials
from nightowl_base.streams import reader_may_leave, write_line
from nightowl_base.wording import duration, printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_QUIET_SECONDS = 30  # between two plain lines about one phase


class Event(msgspec.Struct, frozen=True):
    label: str
    phase: str
    done: int = 0
    total: int = 0
    finished: bool = False


@dataclass
class _Activity:
    event: Event
    began: float
    printed: float = 0.0

    def __str__(self) -> str:
        counts = f", {self.event.done} of {self.event.total}" if self.event.total else ""
        seconds = time.monotonic() - self.began
        clock = f" ({duration(seconds)})" if seconds >= 1 else ""
        return printable(f"{self.event.label}: {self.event.phase}{counts}{clock}")


class Display:
    """Use it as a context manager. `show` and `tell` may be called from any thread."""

    def __init__(self, *, plain: bool = False) -> None:
        self._stream = sys.stderr
        self._activities: dict[str, _Activity] = {}
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._live = None
        plain = plain or bool(os.environ.get("CI")) or os.environ.get("TERM") == "dumb"
        if self._stream.isatty() and not plain:
            from rich.console import Console
            from rich.live import Live

            self._live = Live(
                console=Console(file=self._stream, highlight=False),
                get_renderable=self._render,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def __enter__(self) -> "Display":
        if self._live:
            self._live.start()
        else:
            threading.Thread(target=self._remind, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if self._live:
            with reader_may_leave(self._stream):
                self._live.stop()

    def tell(self, text: str) -> None:
        """A line that stays."""
        if self._live:
            line = printable(without_credentials(text))
            with reader_may_leave(self._stream):
                self._live.console.print(line, markup=False, emoji=False, soft_wrap=True)
        else:
            with self._lock:
                write_line(self._stream, text)

    def show(self, event: Event) -> None:
        with self._lock:
            earlier = self._activities.get(event.label)
            began = earlier.began if earlier else time.monotonic()
            activity = _Activity(event, began, earlier.printed if earlier else 0.0)
            self._activities[event.label] = activity
            if event.finished:
                del self._activities[event.label]
        if event.finished:
            self.tell(str(activity))
        elif not self._live and (earlier is None or earlier.event.phase != event.phase):
            self._print(activity)

    def forget(self, label: str) -> None:
        with self._lock:
            self._activities.pop(label, None)

    def _print(self, activity: _Activity) -> None:
        activity.printed = time.monotonic()
        self.tell(str(activity))

    def _remind(self) -> None:
        """CI systems end a job that stays silent, and people take it for hung."""
        while not self._closed.wait(1):
            with self._lock:
                for activity in self._activities.values():
                    if time.monotonic() - activity.printed > _QUIET_SECONDS:
                        self._print(activity)

    def _render(self) -> "RenderableType":
        from rich.text import Text

        spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"[int(time.monotonic() * 4) % 10]
        with self._lock:
            lines = [f"{spinner} {activity}" for activity in self._activities.values()]
        return Text("\n".join(lines), no_wrap=True, overflow="ellipsis")
