"""Show events on standard error: a line per step, and bars for transfers on a terminal."""

import threading
from typing import TYPE_CHECKING

from envbuild.cli.output import console
from envbuild.core.events import Event, Notice, Progress, StepFinished, StepStarted

if TYPE_CHECKING:
    import rich.progress


class Display:
    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}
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
            case Progress() if terminal.is_terminal:
                with self._drawing:
                    self._draw(event)

    def _draw(self, event: Progress) -> None:
        if self._bars is None:
            from rich import progress

            self._bars = progress.Progress(
                progress.TextColumn("  {task.description}", markup=False),
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TransferSpeedColumn(),
                console=console(stderr=True),
                transient=True,
            )
            self._bars.start()
        if event.name not in self._tasks:
            self._tasks[event.name] = self._bars.add_task(event.name, total=event.total)
        self._bars.update(self._tasks[event.name], completed=event.done)
        if event.done >= event.total:
            self._bars.remove_task(self._tasks.pop(event.name))
        if not self._tasks:
            self.close()

    def close(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None
