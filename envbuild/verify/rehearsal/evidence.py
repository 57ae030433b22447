"""Work out from a command's journal and output how far it got, and what it missed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from envbuild.core.report import Record
from envbuild.engine.watchdog import TIMED_OUT
from envbuild.verify.rehearsal.inside.envbuild_rehearsal import journal
from envbuild.verify.rehearsal.readme import RehearsedCommand
from envbuild.verify.rehearsal.results import Ending, Hardware, Missed, Rehearsed, Stage
from envbuild.verify.smoke.probe.envbuild_probe.model import NEEDS_GPU

_OTHER_FRAMEWORKS = ("tensorflow", "jax", "flax", "paddle", "mindspore", "jittor", "mxnet")
# These belong to a machine or a cluster, and never to an environment.
_MACHINES_PROGRAMS = ("nvidia-smi", "srun", "sbatch", "scontrol", "module", "conda", "sudo")
_WEIGHTS = re.compile(r"\.(pth?|ckpt|safetensors|bin|pkl|onnx|model)(\.tar)?$|/resolve/")
_FILE_IN_ADDRESS = re.compile(r"\.(?!json$|html?$|php$)[a-z]\w{0,11}$|/resolve/")

# Patterns for what Python, shells and libraries print.
_NO_MODULE = re.compile(r"(?:Error|python[\d.]*): No module named '?([^\W\d][\w.]*)")
_NO_LIBRARY = re.compile(r"([\w.+-]+\.so[\d.]*): cannot open shared object file")
_NO_PROGRAM = re.compile(r"(?m)^\S+: (?:(?:line )?\d+: )?([\w.+-]+): (?:command )?not found$")
_ASKS_FOR_GPU = re.compile(
    r"Torch not compiled with CUDA|Not compiled with (GPU|CUDA)|no attribute '_cuda_"
    r"|0 active drivers|no CUDA-capable device|CUDA driver|object on a CUDA device"
)
_NO_DATA = re.compile(
    r"FileNotFoundError|NotADirectoryError|No such file|(?:does not|doesn't) exist"
    r"|num_samples=0|need at least one array|Read-only file system"
)
_NO_SCRIPT = re.compile(r"(?m)can't open file|^\S*sh: .*No such file")
_FRAME = re.compile(r'File "([^"/<][^"]*)", line (\d+)')


class JournalEntry(Record):
    """One line of the journal."""

    kind: str
    subject: str
    destination: str


@dataclass(frozen=True)
class Evidence:
    """This is all that a command left. Paths in the project count from the project's root."""

    command: RehearsedCommand
    exit_code: int
    entries: Sequence[JournalEntry]
    # The end of what it printed.
    output: str

    def subjects(self, *kinds: str) -> list[str]:
        """List the subjects of the journal's entries of these kinds."""
        return [entry.subject for entry in self.entries if entry.kind in kinds]

    @property
    def failed_with(self) -> int:
        """Return the command's exit code, or that of a script whose failure a shell has dropped."""
        dropped = [int(code) for code in self.subjects(journal.EXIT) if code.isdecimal()]
        return self.exit_code or [*dropped, 0][0]

    @property
    def failure(self) -> str:
        """Return the first traceback that ended a Python, or else the output."""
        return [*self.subjects(journal.IMPORT_ERROR, journal.ERROR), self.output][0]

    @property
    def place(self) -> str:
        """Return the last FILE:LINE of the project in the failure, or "" if it names none."""
        frames = _FRAME.findall(self.failure)
        return ":".join(frames[-1]) if frames else ""


def judge(evidence: Evidence, without: Collection[str] = ()) -> Rehearsed:
    """Return how a command went. `without` names the packages that were left out on purpose."""
    steps = max(
        (int(count) for count in evidence.subjects(journal.STEP) if count.isdigit()), default=0
    )
    ending = _ending_without_failure(evidence)
    missed = _missed(evidence, has_failed=ending is None)
    if ending is None:
        ending = _kind_of_failure(evidence, missed, without)
    if ending in ("other framework", "left out", "needs GPU"):
        missed = []
    return Rehearsed(
        command=evidence.command.text,
        source=evidence.command.source,
        stage="trained a step" if steps else _stage_before_training(evidence),
        ending=ending,
        on=_hardware(evidence),
        steps=steps,
        kernel=[*evidence.subjects(journal.KERNEL), ""][0],
        missed=tuple(missed),
    )


def _ending_without_failure(evidence: Evidence) -> Ending | None:
    if evidence.subjects(journal.KERNEL):
        return "kernel"
    if evidence.subjects(journal.ENOUGH):
        return "enough steps"
    # A shell script may go on, and end well, after its Python has failed.
    if evidence.subjects(journal.IMPORT_ERROR, journal.ERROR):
        return None
    if evidence.exit_code == TIMED_OUT:
        return "time limit"
    return None if evidence.failed_with else "finished"


def _kind_of_failure(
    evidence: Evidence, missed: Sequence[Missed], without: Collection[str]
) -> Ending:
    failure = evidence.failure
    modules = [item.name.partition(".")[0] for item in missed if item.kind == "module"]
    if any(canonicalize_name(module) in without for module in modules):
        return "left out"
    if evidence.command.source and any(module in _OTHER_FRAMEWORKS for module in modules):
        return "other framework"
    if _hardware(evidence) != "GPU" and (
        NEEDS_GPU.search(failure) or _ASKS_FOR_GPU.search(failure)
    ):
        return "needs GPU"
    if missed:
        return "missed"
    lacks_file = _NO_DATA.search(failure) and not _NO_SCRIPT.search(failure)
    return "needs data" if lacks_file or _downloads(evidence, has_failed=True) else "error"


def _stage_before_training(evidence: Evidence) -> Stage:
    unfinished = len(evidence.subjects(journal.IMPORTING)) - len(
        evidence.subjects(journal.IMPORTED)
    )
    kinds = {entry.kind for entry in evidence.entries}
    never_ran = evidence.failed_with != 0 and kinds <= {journal.EXIT}
    if evidence.subjects(journal.IMPORT_ERROR) or unfinished or never_ran:
        return "imports"
    return "model built" if evidence.subjects(journal.MODEL) else "started"


def _hardware(evidence: Evidence) -> Hardware:
    if evidence.subjects(journal.FAKE_GPU):
        return "fake GPU"
    return "GPU" if evidence.subjects(journal.REAL_GPU) else "CPU"


def _missed(evidence: Evidence, has_failed: bool) -> list[Missed]:
    """List what the environment lacks. What a library tried and did without does not count."""
    failure = evidence.failure if has_failed else ""
    needed_by = (has_failed and evidence.place) or evidence.command.text
    missed = []
    for module in _NO_MODULE.findall(failure)[-1:]:
        missed.append(Missed(kind="module", name=module, needed_by=needed_by))
    for library in _NO_LIBRARY.findall(failure)[-1:]:
        missed.append(Missed(kind="library", name=library, needed_by=needed_by))

    programs = [name for name in evidence.subjects(journal.NO_PROGRAM) if f"'{name}'" in failure]
    for program in dict.fromkeys([*programs, *_NO_PROGRAM.findall(evidence.output)]):
        if "/" not in program and program not in _MACHINES_PROGRAMS:
            missed.append(Missed(kind="program", name=program, needed_by=needed_by))

    for address, destination in _downloads(evidence, has_failed).items():
        # A README's command is rehearsed without data, so a data set is not missed.
        if not evidence.command.source or _WEIGHTS.search(urlsplit(address).path):
            missed.append(
                Missed(kind="download", name=address, needed_by=needed_by, destination=destination)
            )
    return missed


def _downloads(evidence: Evidence, has_failed: bool) -> dict[str, str]:
    """Map each address to its destination, but leave out telemetry and checks for updates."""
    downloads: dict[str, str] = {}
    for entry in evidence.entries:
        if entry.kind != journal.DOWNLOAD:
            continue
        try:
            address = urlsplit(entry.subject)
        except ValueError:
            continue
        is_remote = address.scheme in ("http", "https") and "." in (address.hostname or "")
        if not is_remote or address.hostname in ("127.0.0.1", "0.0.0.0"):
            continue
        if entry.destination or (has_failed and _FILE_IN_ADDRESS.search(address.path)):
            downloads[entry.subject] = downloads.get(entry.subject) or entry.destination
    return downloads
