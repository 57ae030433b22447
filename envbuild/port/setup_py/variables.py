"""Keep a build script from overwriting the environment variables that the build gives it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations

from envbuild.core.report import Finding
from envbuild.source.draft import Draft, Edit
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile

_SETS_VARIABLE = Finding(
    code="port-variable",
    severity="warning",
    cause="the script overwrites the build's own value, and works the new one out or depends on it",
    fix="Remove the assignment, or use os.environ.setdefault.",
)
_RUNS_PROGRAM = re.compile(r"subprocess\.|os\.(system|popen|exec|spawn)|distutils\.spawn\.spawn")
_GETTERS = ("os.getenv", "os.environ.get")


def variables_read(names: Iterable[str], texts: Collection[str]) -> set[str]:
    """Return those of the variables that some Python file mentions other than to assign to them."""
    read = set()
    for name in names:
        mention = re.compile(rf"""\b{re.escape(name)}\b(?!["']\]\s*=[^=])""")
        if any(mention.search(text) for text in texts):
            read.add(name)
    return read


def port_variables(
    draft: Draft, file: PythonFile, actions: Mapping[str, str], read: Collection[str]
) -> Iterator[Edit]:
    """Remove each `os.environ[NAME] = "..."`, or make it a default, or else flag it.

    `actions` maps a variable to "remove" or "default". A variable that is in `read`, or that
    another program may read, must keep a value, so it becomes a default in either case.
    """
    runs_programs = any(_RUNS_PROGRAM.match(file.qualified_name(node)) for node in file.nodes)
    removed = []
    for node in file.nodes:
        if not isinstance(node, syntax.Assign) or len(node.targets) != 1:
            continue
        target = node.targets[0]
        name = _variable_of(file, target)
        if not isinstance(target, syntax.Subscript) or name not in actions:
            continue
        if _consults_old_value(file, node, name):
            continue

        is_literal = syntax.string(node.value) is not None and "#" not in file.source(node)
        is_removable = actions[name] == "remove"
        if is_literal and is_removable and name not in read and not runs_programs:
            removed.append(node)
            continue
        needs_own_spelling = is_removable and _is_parsed(file, name)
        if is_literal and _is_set_once(file, name) and not needs_own_spelling:
            arguments = f"{file.source(target.slice)}, {file.source(node.value)}"
            yield editing.replace(
                file, node, f"{file.source(target.value)}.setdefault({arguments})"
            )
        else:
            draft.flag(file.span(node)[0], _SETS_VARIABLE)
    yield from editing.without_statements(file, removed)


def _variable_of(file: PythonFile, node: syntax.AST) -> str:
    """Return the name of the environment variable that a node reads or writes, or else ""."""
    match node:
        case syntax.Subscript(mapping, key) if file.qualified_name(mapping) == "os.environ":
            return syntax.string(key) or ""
        case syntax.Call(function, [key, *_]) if file.qualified_name(function) in _GETTERS:
            return syntax.string(key) or ""
    return ""


def _consults_old_value(file: PythonFile, assignment: syntax.Assign, name: str) -> bool:
    """Return whether the new value, or an `if` around it, looks at what the build gave."""
    tests = [outer.test for outer in file.ancestors(assignment) if isinstance(outer, syntax.If)]
    return any(name in syntax.strings_in(expression) for expression in (assignment.value, *tests))


def _is_set_once(file: PythonFile, name: str) -> bool:
    """Return whether at most one assignment to the variable can run.

    The last of two assignments wins, but the first of two calls of setdefault would win.
    """
    targets = []
    for node in file.nodes:
        is_target = isinstance(node, syntax.Subscript) and isinstance(node.ctx, syntax.Store)
        if is_target and _variable_of(file, node) == name:
            targets.append(node)
    return all(_are_in_opposite_branches(file, *pair) for pair in combinations(targets, 2))


def _are_in_opposite_branches(file: PythonFile, first: syntax.AST, second: syntax.AST) -> bool:
    """Return whether one node is in the body of an `if`, and the other in its `else`."""
    around_first, around_second = set(file.ancestors(first)), set(file.ancestors(second))
    for ancestor in file.ancestors(first):
        if ancestor in around_second:
            if not isinstance(ancestor, syntax.If):
                return False
            return around_first.isdisjoint(ancestor.body) != around_second.isdisjoint(ancestor.body)
    return False


def _is_parsed(file: PythonFile, name: str) -> bool:
    """Return whether the script takes the variable's value apart.

    It then counts on its own spelling: "7.0 7.5".split() does not suit the build's "8.6;9.0+PTX".
    """
    reads = [node for node in file.nodes if _variable_of(file, node) == name]
    copies: set[str] = set()
    for read in reads:
        statement = file.parents[read]
        if isinstance(statement, syntax.Assign):
            copies.update(copy.id for copy in statement.targets if isinstance(copy, syntax.Name))
    reads += [node for node in file.nodes if isinstance(node, syntax.Name) and node.id in copies]
    return any(_takes_apart(file, file.parents[read]) for read in reads)


def _takes_apart(file: PythonFile, user: syntax.AST) -> bool:
    """Return whether the expression around a value may parse it, rather than show or pass it on."""
    if not isinstance(user, syntax.Call):
        return isinstance(user, syntax.Attribute | syntax.Subscript)
    if file.qualified_name(user.func).startswith("re."):
        return True
    # A method is taken for a logger's, and any other function for one such as `float`.
    return not isinstance(user.func, syntax.Attribute) and syntax.last_name(user.func) != "print"
