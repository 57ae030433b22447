"""Keep a build script from overwriting the variables that the build gives it."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations

from envbuild.core.report import Finding
from envbuild.source.draft import Draft, Edit
from envbuild.source.python.text import Script, string

_SETS_VARIABLE = Finding(
    code="port-variable",
    severity="warning",
    cause="the script overwrites the build's own value, and works the new one out or depends on it",
    fix="Remove the assignment, or use os.environ.setdefault.",
)
_RUNS_PROGRAM = re.compile(r"subprocess\.|os\.(system|popen|exec|spawn)|distutils\.spawn\.spawn")


def variables_read(names: Iterable[str], texts: Collection[str]) -> set[str]:
    """The variables that some Python file mentions other than to assign to them."""
    readings = {name: re.compile(rf"""\b{re.escape(name)}\b(?!["']\]\s*=[^=])""") for name in names}
    return {name for name, reading in readings.items() if any(map(reading.search, texts))}


def port_variables(
    draft: Draft, script: Script, variables: Mapping[str, str], read: Collection[str]
) -> Iterator[Edit]:
    """A variable that is in `read`, or that another program may read, keeps a value."""
    runs_programs = any(_RUNS_PROGRAM.match(script.dotted(node)) for node in script.nodes)
    removed = []
    for node in script.nodes:
        match node:
            case ast.Assign([ast.Subscript(environ, key) as target], value):
                name = _variable(script, target)
                if name not in variables:
                    continue
                tests = (each.test for each in script.ancestors(node) if isinstance(each, ast.If))
                if any(string(part) == name for each in (value, *tests) for part in ast.walk(each)):
                    continue  # it already looks at what the build gave it
                is_plain = string(value) is not None and "#" not in script.source(node)
                is_removable = variables[name] == "remove"
                if is_plain and is_removable and name not in read and not runs_programs:
                    removed.append(node)
                elif (
                    is_plain
                    and _is_set_once(script, name)
                    and not (is_removable and _is_parsed(script, name))
                ):
                    arguments = f"{script.source(key)}, {script.source(value)}"
                    yield script.replace(node, f"{script.source(environ)}.setdefault({arguments})")
                else:
                    draft.flag(script.span(node)[0], _SETS_VARIABLE)
    yield from script.without_statements(removed)


def _variable(script: Script, node: ast.AST) -> str:
    """The name of the variable that `node` reads or writes; else empty."""
    match node:
        case ast.Subscript(environ, key) if script.dotted(environ) == "os.environ":
            return string(key) or ""
        case ast.Call(getter, [key, *_]) if script.dotted(getter) in (
            "os.getenv",
            "os.environ.get",
        ):
            return string(key) or ""
    return ""


def _is_set_once(script: Script, name: str) -> bool:
    """The last of two assignments wins, but the first of two calls of setdefault would win."""
    stores = [
        node
        for node in script.nodes
        if isinstance(getattr(node, "ctx", None), ast.Store) and _variable(script, node) == name
    ]
    return all(_exclude_each_other(script, *pair) for pair in combinations(stores, 2))


def _exclude_each_other(script: Script, one: ast.AST, other: ast.AST) -> bool:
    ones, others = set(script.ancestors(one)), set(script.ancestors(other))
    fork = next(node for node in script.ancestors(one) if node in others)
    return isinstance(fork, ast.If) and ones.isdisjoint(fork.body) != others.isdisjoint(fork.body)


def _is_parsed(script: Script, name: str) -> bool:
    """Whether the script takes the value apart, and so counts on its own spelling of it."""
    reads = [node for node in script.nodes if _variable(script, node) == name]
    statements = (script.parents[node] for node in reads)
    targets = (
        target for each in statements if isinstance(each, ast.Assign) for target in each.targets
    )
    holders = {target.id for target in targets if isinstance(target, ast.Name)}
    reads += [node for node in script.nodes if isinstance(node, ast.Name) and node.id in holders]
    return any(_takes_apart(script, script.parents[node]) for node in reads)


def _takes_apart(script: Script, user: ast.AST) -> bool:
    if isinstance(user, ast.Call):
        shows = getattr(user.func, "id", "") == "print" or isinstance(user.func, ast.Attribute)
        return not shows or script.dotted(user.func).startswith("re.")
    return isinstance(user, ast.Attribute | ast.Subscript)
