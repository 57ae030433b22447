"""Apply the Python rules to one file."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from envbuild.core.report import Finding
from envbuild.port.api_breaks.fixes import port_breaks
from envbuild.port.api_breaks.table import Break
from envbuild.port.rules import PortRules
from envbuild.port.setup_py.flags import port_flags
from envbuild.port.setup_py.gpu_checks import port_gpu_tests, port_self_imports
from envbuild.port.setup_py.variables import port_variables
from envbuild.source.draft import Draft, Edit, line_starts
from envbuild.source.python.text import CPP_EXTENSION, LOADERS, Script

_EXTENSIONS = (f"{CPP_EXTENSION}.CUDAExtension", f"{CPP_EXTENSION}.CppExtension")


def port_python(
    draft: Draft,
    path: Path,
    rules: PortRules,
    read: Collection[str],
    breaks: Sequence[Break],
    versions: Mapping[str, Version],
    *,
    trusts_checkpoints: bool,
) -> None:
    """`read`: the variables of the rules that some file of the project reads."""
    if path.name != "setup.py" and not breaks and "cpp_extension" not in draft.text:
        return
    try:
        script = Script(draft.text)
    except SyntaxError as error:
        starts = line_starts(draft.text)
        offset = starts[min(error.lineno or 1, len(starts)) - 1]
        draft.flag(offset, _by_hand(f"this is not Python 3 that can be read: {error.msg}"))
        return

    edits = port_breaks(
        draft, script, breaks, versions, eager=True, trusts_checkpoints=trusts_checkpoints
    )
    used = {script.dotted(node) for node in script.nodes}
    is_setup = path.name == "setup.py" and CPP_EXTENSION.rpartition(".")[2] in draft.text
    is_setup = is_setup or not used.isdisjoint(_EXTENSIONS)
    if is_setup or not used.isdisjoint(LOADERS):
        edits += port_flags(draft, script, rules.flags)
        edits += port_variables(draft, script, rules.variables, read)
    if is_setup:
        edits += port_gpu_tests(draft, script)
    if path.name == "setup.py":
        edits += port_self_imports(draft, script, path.parent)
    apply_edits(draft, edits)


def apply_edits(draft: Draft, edits: Sequence[Edit]) -> None:
    """Apply them only if the result still parses."""
    if not edits:
        return
    trial = Draft(draft.text, "\n")
    trial.edit(edits)
    try:
        Script(trial.text)
    except SyntaxError:
        cause = "this file needs porting, but its layout would not survive the edits"
        draft.flag(min(edits).start, _by_hand(cause))
        return
    draft.edit(edits)


def _by_hand(cause: str) -> Finding:
    fix = "Port it by hand, if the build or the package uses it."
    return Finding(code="port-unreadable", severity="warning", cause=cause, fix=fix)
