"""Apply the Python rules to one file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuild.core.report import Finding
from envbuild.port.api_breaks.fixes import FixPolicy, port_breaks
from envbuild.port.api_breaks.table import Break, shipped_breaks
from envbuild.port.api_breaks.uses import candidate_rows, without_redefined
from envbuild.port.rules import PortRules
from envbuild.port.setup_py.flags import port_flags
from envbuild.port.setup_py.gpu_checks import port_gpu_tests
from envbuild.port.setup_py.self_imports import port_self_imports
from envbuild.port.setup_py.variables import port_variables, variables_read
from envbuild.source.draft import Draft, Edit, line_starts
from envbuild.source.python.file import PythonFile, parse_python
from envbuild.source.python.torch_names import CPP_EXTENSION, LOADERS

_EXTENSION_CLASSES = (f"{CPP_EXTENSION}.CUDAExtension", f"{CPP_EXTENSION}.CppExtension")


class PythonPorter:
    """This ports a project's Python files one by one, knowing what the others define and read."""

    def __init__(
        self, top: Path, texts: Iterable[str], rules: PortRules, policy: FixPolicy
    ) -> None:
        """Take the project's folder, and the texts of all its Python files."""
        texts = list(texts)
        own_breaks = [Break(**rule.model_dump()) for rule in rules.names]
        self._top = top
        self._rules = rules
        self._policy = policy
        self._breaks = without_redefined([*own_breaks, *shipped_breaks()], texts)
        self._variables_read = variables_read(rules.variables, texts)

    def port(self, draft: Draft, path: Path) -> None:
        """Edit the draft of a Python file, and flag what needs a person."""
        breaks = candidate_rows(draft.text, path, self._top, self._breaks)
        if path.name != "setup.py" and not breaks and "cpp_extension" not in draft.text:
            return
        try:
            file = parse_python(draft.text)
        except SyntaxError as error:
            starts = line_starts(draft.text)
            line = min(error.lineno or 1, len(starts))
            cause = f"this is not Python 3 that can be read: {error.msg}"
            draft.flag(starts[line - 1], _unreadable(cause))
            return
        edits = port_breaks(draft, file, breaks, self._policy)
        edits += self._build_script_edits(draft, file, path)
        apply_edits(draft, edits)

    def _build_script_edits(self, draft: Draft, file: PythonFile, path: Path) -> list[Edit]:
        """Return the edits for a file that compiles extensions, ahead of time or when it runs."""
        used_names = {file.qualified_name(node) for node in file.nodes}
        is_setup_py = path.name == "setup.py"
        builds_ahead = not used_names.isdisjoint(_EXTENSION_CLASSES) or (
            is_setup_py and "cpp_extension" in file.text
        )
        edits = []
        if builds_ahead or not used_names.isdisjoint(LOADERS):
            edits += port_flags(draft, file, self._rules.flags)
            edits += port_variables(draft, file, self._rules.variables, self._variables_read)
        if builds_ahead:
            edits += port_gpu_tests(draft, file)
        if is_setup_py:
            edits += port_self_imports(draft, file, path.parent)
        return edits


def apply_edits(draft: Draft, edits: Sequence[Edit]) -> None:
    """Apply edits to Python source if the result still parses, and otherwise flag the file."""
    if not edits:
        return
    trial = Draft(draft.text, "\n")
    trial.edit(edits)
    try:
        PythonFile(trial.text)
    except SyntaxError:
        cause = "this file needs porting, but its layout would not survive the edits"
        draft.flag(min(edits).start, _unreadable(cause))
        return
    draft.edit(edits)


def _unreadable(cause: str) -> Finding:
    fix = "Port it by hand, if the build or the package uses it."
    return Finding(code="port-unreadable", severity="warning", cause=cause, fix=fix)
