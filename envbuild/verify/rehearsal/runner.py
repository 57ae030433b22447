"""Run commands in a sandbox, on a working copy of the project, and return a check for each."""

import re
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from envbuild.core.report import Check
from envbuild.core.secrets import redact
from envbuild.core.text import decode
from envbuild.engine.sandbox import Sandbox
from envbuild.verify.fake_gpu.files import fake_gpu_files
from envbuild.verify.fake_gpu.inside.envbuild_fake_gpu import VARIABLE as FAKE_GPU
from envbuild.verify.rehearsal.evidence import Evidence, JournalEntry, judge
from envbuild.verify.rehearsal.inside.envbuild_rehearsal import journal
from envbuild.verify.rehearsal.readme import RehearsedCommand
from envbuild.verify.rehearsal.shell_line import script_for
from envbuild.verify.rehearsal.verdict import check_of
from envbuild.verify.rehearsal.working_copy import WorkingCopy

# The time limits for a user's own command, and for one from the README.
SECONDS = 600
README_SECONDS = 60

_INSIDE = Path(__file__).resolve().with_name("inside")
_KEPT_OUTPUT = 8000
_SITE_FILES = {
    "envbuild_rehearsal.pth": "import envbuild_rehearsal.watching as w; w.watch()\n",
    "for_venv/sitecustomize.py": "import site\nsite.addsitedir(__file__.rsplit('/', 2)[0])\n",
    "bin/wget": '#!/bin/sh\nexec python -m envbuild_rehearsal.downloads wget "$@"\n',
    "bin/curl": '#!/bin/sh\nexec python -m envbuild_rehearsal.downloads curl "$@"\n',
}
# With these, libraries wait for no login, no window and no server.
_UNATTENDED = {
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "WANDB_MODE": "disabled",
    "MPLBACKEND": "Agg",
    "HF_HUB_OFFLINE": "1",
}


@dataclass(frozen=True)
class RehearsalRoom:
    """An environment in a sandbox that reads `project` and `data` at their own paths."""

    sandbox: Sandbox
    # The command that starts the environment's Python, activated.
    python: Sequence[str]
    # An empty folder that the sandbox may write in.
    work: Path
    project: Path
    data: Sequence[Path]
    # The capability of the fake GPU. None: the real GPU is used.
    fake_gpu: str | None
    # The packages that --without left out.
    without: Sequence[str] = ()
    # How many times longer the usual time limits are.
    slowdown: int = 1

    def rehearse(
        self, commands: Sequence[RehearsedCommand], log: Path, seconds: int | None
    ) -> list[Check]:
        """Run the commands in turn. Each finds the files that the earlier ones wrote."""
        self._write_site()
        self._copy.create()
        checks = []
        for number, command in enumerate(commands):
            limit = seconds or self.slowdown * (README_SECONDS if command.source else SECONDS)
            started = time.monotonic()
            evidence = self._run(command, self.work / f"journal-{number}", log, limit)
            rehearsed = judge(evidence, self.without)
            checks.append(check_of(rehearsed, evidence, time.monotonic() - started))
        return checks

    @property
    def _copy(self) -> WorkingCopy:
        return WorkingCopy(self.work / "copy", [self.project, *self.data])

    @property
    def _seen_top(self) -> str:
        return self.sandbox.seen(self._copy.top)

    @property
    def _seen_project(self) -> str:
        return f"{self._seen_top}{self.project.resolve()}"

    def _write_site(self) -> None:
        """Write the files that watch the command's Pythons."""
        files = fake_gpu_files() | {name: text.encode() for name, text in _SITE_FILES.items()}
        for path in (_INSIDE / "envbuild_rehearsal").glob("*.py"):
            files[path.relative_to(_INSIDE).as_posix()] = path.read_bytes()
        for name, content in files.items():
            path = self.work / "site" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o755)

    def _run(
        self, command: RehearsedCommand, journal_file: Path, log: Path, limit: int
    ) -> Evidence:
        """Run one command, and collect what it left."""
        env = {
            **_UNATTENDED,
            journal.JOURNAL: self.sandbox.seen(journal_file),
            journal.COPY: self._seen_top,
            "ENVBUILD_PROJECT": self._seen_project,
        }
        if self.fake_gpu:
            env[FAKE_GPU] = self.fake_gpu
        start = self.sandbox.seen(self.work / "site/envbuild_rehearsal/start.py")
        script = script_for(self._into_copy(command.text))
        argv = [*self.python, "-I", start, self._seen_project, script]
        with log.open("ab") as file:
            file.write(f"\n$ {command.text}\n".encode(errors="replace"))
            log_start = file.tell()
        code = self.sandbox.run(argv, cwd=self.work, log=log, env=env, timeout=limit)
        with log.open("rb") as file:
            file.seek(max(log_start, log.stat().st_size - _KEPT_OUTPUT))
            output = self._for_user(decode(file.read()))
        return Evidence(command, code, self._read_journal(journal_file), output)

    def _into_copy(self, command: str) -> str:
        """Lead the command's absolute paths into the copy, where it may write."""
        if shlex.quote(self._seen_top) != self._seen_top:  # it would break the command's quoting
            return command
        copies = {}
        for folder in (self.project, *self.data):
            for spelling in (folder, folder.resolve()):
                copies[str(spelling)] = f"{self._seen_top}{folder.resolve()}"
        folders = "|".join(map(re.escape, sorted(copies, key=len, reverse=True)))
        return re.sub(rf"(?<![\w./-])({folders})(?![\w.-])", lambda path: copies[path[0]], command)

    def _for_user(self, text: str) -> str:
        """Mask secrets, and name files as the user knows them: the project's from its root."""
        return redact(text.replace(f"{self._seen_project}/", "").replace(self._seen_top, ""))

    def _read_journal(self, file: Path) -> list[JournalEntry]:
        """Read the journal. The command could write to it too, so any line may be nonsense."""
        if file.is_symlink() or not file.is_file():
            return []
        entries = []
        for line in file.read_bytes().splitlines():
            with suppress(ValidationError):
                entry = JournalEntry.model_validate_json(line)
                subject, destination = map(self._for_user, (entry.subject, entry.destination))
                entries.append(
                    JournalEntry(kind=entry.kind, subject=subject, destination=destination)
                )
        return entries
