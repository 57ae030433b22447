"""Show events on standard error: a line for each step, and progress bars on a terminal."""

import sys
import threading
from typing import TYPE_CHECKING, NamedTuple

from envbuild.cli.output import console
from envbuild.core.events import Event, FilesCompiled, Notice, Progress, StepFinished, StepStarted

if TYPE_CHECKING:
    import rich.progress


class Display:
    """This listener prints events. On a terminal it keeps a bar for each transfer and build."""

    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._tenths_logged: dict[str, int] = {}
        self._drawing = threading.Lock()

    def __call__(self, event: Event) -> None:
        terminal = console(stderr=True)
        match event:
            case StepStarted(name):
                terminal.print(f"{name} ...", style="bold")
            case StepFinished(name, seconds) if seconds >= 1:
                terminal.print(f"{name}: {seconds:.0f} s", style="dim")
            case Notice(text, warning=True):
                terminal.print(f"warning: {text}", style="yellow", soft_wrap=True)
            case Notice(text):
                terminal.print(f"  {text}", soft_wrap=True)
            case Progress(name, done, total) if sys.stderr.isatty():
                from envbuild.core.files import human_size

                amount = f"{human_size(done)} of {human_size(total)}"
                self._draw(_Bar(name, done, total, amount, is_transfer=True), is_over=done >= total)
            case FilesCompiled(package, done, total, is_over) if sys.stderr.isatty():
                bar = _Bar(package, done, total, _files_done(event), is_transfer=False)
                self._draw(bar, is_over=is_over)
            case FilesCompiled():
                self._log(event)

    def close(self) -> None:
        """Take the bars off the terminal."""
        if self._bars is not None:
            self._bars.stop()
            self._bars = None

    def _log(self, event: FilesCompiled) -> None:
        """Print a line for each tenth of the files, or with no total for every tenth file."""
        tenths = event.done * 10 // (event.total or 100)
        if event.is_over:
            self._tenths_logged.pop(event.package, None)
        elif tenths > self._tenths_logged.get(event.package, 0):
            self._tenths_logged[event.package] = tenths
            console(stderr=True).print(f"  {event.package}: {_files_done(event)}")

    def _draw(self, bar: "_Bar", *, is_over: bool) -> None:
        """Add or update a bar, and remove it when its work is over."""
        with self._drawing:
            if is_over and bar.name not in self._tasks:
                return
            if self._bars is None:
                self._bars = _start_bars()
            if bar.name not in self._tasks:
                self._tasks[bar.name] = self._bars.add_task(bar.name, total=bar.total, bar=bar)
            self._bars.update(self._tasks[bar.name], completed=bar.done, total=bar.total, bar=bar)
            if is_over:
                self._bars.remove_task(self._tasks.pop(bar.name))
            if not self._tasks:
                self.close()


class _Bar(NamedTuple):
    """What one progress bar shows."""

    name: str
    done: int
    total: int | None
    # The same figures in words, such as "2 of 9 files".
    amount: str
    # Only a transfer shows its speed.
    is_transfer: bool


def _files_done(event: FilesCompiled) -> str:
    return f"{event.done} of {event.total} files" if event.total else f"files done: {event.done}"


def _start_bars() -> "rich.progress.Progress":
    """Start rich's live display. It is slow to import, and most commands never show a bar."""
    from rich import progress
    from rich.text import Text

    class SpeedOfTransfers(progress.TransferSpeedColumn):
        def render(self, task: progress.Task) -> Text:
            return super().render(task) if task.fields["bar"].is_transfer else Text()

    bars = progress.Progress(
        progress.TextColumn("  {task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[bar].amount}"),
        SpeedOfTransfers(),
        progress.TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
    )
    bars.start()
    return bars
