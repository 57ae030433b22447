"""Find where one script uses what some release breaks."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from envbuild.port.api_breaks.guards import MissingNameGuards
from envbuild.port.api_breaks.table import Break
from envbuild.source.python.text import Script, imported, string

_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class BrokenUse:
    # One name of an import, a chain of attributes, or a call.
    node: ast.alias | ast.Attribute | ast.Call
    # What the node stands for: the row's name, or something inside it.
    name: str
    row: Break


def rows_for(text: str, path: Path, top: Path, rows: Sequence[Break]) -> list[Break]:
    """The rows that the text may use, except those about modules that the project has itself."""
    words = set(_WORD.findall(text))
    folders = {top} if (path.parent / "__init__.py").exists() else {top, path.parent}

    def is_own(module: str) -> bool:
        names = (f"{module}.py", f"{module}/__init__.py")
        return any((folder / name).is_file() for folder in folders for name in names)

    return [row for row in rows if row.words <= words and not is_own(row.name.partition(".")[0])]


def without_redefined(rows: Sequence[Break], texts: Iterable[str]) -> list[Break]:
    """Leave out each name that the project gives another meaning, as in `np.float = np.float32`.

    The assignment holds in every file, so the usual successor would change the result.
    """
    redefined = set()
    endings = "|".join(sorted({re.escape(row.name.rpartition(".")[2]) for row in rows}))
    assignment = re.compile(rf"\.(?:{endings}) *=[^=]")
    successors = {row.name: row.to for row in rows}
    for text in filter(assignment.search, texts):
        with suppress(SyntaxError):
            script = Script(text)
            for node in script.nodes:
                if not isinstance(node, ast.Assign):
                    continue
                value = script.dotted(node.value) or getattr(node.value, "id", "")
                for target in node.targets:
                    name = script.dotted(target) if isinstance(target, ast.Attribute) else ""
                    if name in successors and value != successors[name]:
                        redefined.add(name)
    return [row for row in rows if row.name not in redefined or row.is_about_calls]


def find_sites(script: Script, rows: Sequence[Break]) -> list[BrokenUse]:
    """The uses that nothing guards, in the order of the text."""
    names = {row.name: row for row in reversed(rows) if not row.is_about_calls}
    calls = [row for row in rows if row.is_about_calls]
    sites = [*_imports(script, names), *_chains(script, names), *_calls(script, calls)]
    guards = MissingNameGuards(script, {site.node for site in sites})
    # The script puts these back itself, as in `np.float = float`.
    restored = {
        script.dotted(node)
        for node in script.nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    guarded = {site.node for site in sites if site.row.name in restored or guards.cover(site.node)}
    optional = {
        site.name for site in sites if site.node in guarded and isinstance(site.node, ast.alias)
    }
    return sorted(
        (
            site
            for site in sites
            if site.node not in guarded
            and (isinstance(site.node, ast.alias) or optional.isdisjoint(_prefixes(site.name)))
        ),
        key=lambda site: (site.node.lineno, site.node.col_offset),
    )


def _prefixes(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def _row(name: str, rows: Mapping[str, Break]) -> Break | None:
    return next((rows[prefix] for prefix in _prefixes(name) if prefix in rows), None)


def _imports(script: Script, rows: Mapping[str, Break]) -> Iterator[BrokenUse]:
    for node in script.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if row := _row(name := imported(node, alias), rows):
                    yield BrokenUse(alias, name, row)


def _chains(script: Script, rows: Mapping[str, Break]) -> Iterator[BrokenUse]:
    for node in script.nodes:
        if not isinstance(node, ast.Name) or not script.dotted(node):
            continue
        at_import = _row(script.dotted(node), rows)
        if at_import and at_import.to is not None:
            continue  # the import will give this name its successor
        found = None
        chain = script.parents[node]
        while isinstance(chain, ast.Attribute) and isinstance(chain.ctx, ast.Load):
            name = script.dotted(chain)
            if name in rows:
                found = BrokenUse(chain, name, rows[name])
            chain = script.parents[chain]
        if found and not script.is_shadowed(node):
            yield found


def _calls(script: Script, rows: Iterable[Break]) -> Iterator[BrokenUse]:
    calls = [node for node in script.nodes if isinstance(node, ast.Call)] if rows else []
    for row in rows:
        yield from (
            BrokenUse(call, row.name, row) for call in calls if _is_broken(script, call, row)
        )


def _is_broken(script: Script, call: ast.Call, row: Break) -> bool:
    if row.name.startswith("-"):
        adds = getattr(call.func, "attr", getattr(call.func, "id", "")) == "add_argument"
        if not adds or row.name not in map(string, call.args):
            return False
        return row.to not in map(string, script.nodes)
    if script.dotted(call.func) != row.name:
        return False
    given = {keyword.arg for keyword in call.keywords}
    if row.keyword:
        return row.keyword in given
    # With * or **, the argument may be there after all.
    if given & {row.lacks, None} or any(isinstance(each, ast.Starred) for each in call.args):
        return False
    user = script.parents[call]
    if isinstance(user, ast.Call) and getattr(user.func, "attr", "") == row.unless_passed_to:
        return False
    return row.position is None or len(call.args) < row.position
