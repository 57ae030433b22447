"""Show events on standard error: a line for each step, and progress bars on a terminal."""

import sys
import threading
from typing import TYPE_CHECKING

from envbuild.cli.output import console
from envbuild.core.events import Event, FilesCompiled, Notice, Progress, StepFinished, StepStarted

if TYPE_CHECKING:
    import rich.progress


def _files_done(event: FilesCompiled) -> str:
    return f"{event.done} of {event.total} files" if event.total else f"files done: {event.done}"


class Display:
    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._tenths: dict[str, int] = {}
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
                self._draw(name, done, total, amount, is_over=done >= total)
            case FilesCompiled(package, done, total, is_over) if sys.stderr.isatty():
                self._draw(package, done, total, _files_done(event), is_over=is_over)
            case FilesCompiled():
                self._log(event)

    def _log(self, event: FilesCompiled) -> None:
        """A log file gets a line for each tenth of the files, or else for every tenth file."""
        tenths = event.done * 10 // (event.total or 100)
        if event.is_over:
            self._tenths.pop(event.package, None)
        elif tenths > self._tenths.get(event.package, 0):
            self._tenths[event.package] = tenths
            console(stderr=True).print(f"  {event.package}: {_files_done(event)}")

    def _draw(self, name: str, done: int, total: int | None, amount: str, *, is_over: bool) -> None:
        with self._drawing:
            if is_over and name not in self._tasks:
                return
            bars = self._bars = self._bars or _start_bars()
            if name not in self._tasks:
                self._tasks[name] = bars.add_task(name, total=total, amount=amount)
            bars.update(self._tasks[name], completed=done, total=total, amount=amount)
            if is_over:
                bars.remove_task(self._tasks.pop(name))
            if not self._tasks:
                self.close()

    def close(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None


def _start_bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.text import Text

    class SpeedOfTransfers(progress.TransferSpeedColumn):
        def render(self, task: progress.Task) -> Text:
            return Text() if "files" in task.fields["amount"] else super().render(task)

    bars = progress.Progress(
        progress.TextColumn("  {task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        SpeedOfTransfers(),
        progress.TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
    )
    bars.start()
    return bars
