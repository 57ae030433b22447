"""Find where one Python file uses something that a release breaks."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.port.api_breaks.guards import MissingNameGuards
from envbuild.port.api_breaks.table import Break
from envbuild.port.api_breaks.values import broken_expressions
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile, try_parse_python

_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class BreakSite:
    """This is a node of a file that a row of the table of breaks is about."""

    # One name of an import, a chain of attributes, a call, or a value.
    node: syntax.alias | syntax.expr
    # What the node stands for: the row's name, or something inside it.
    name: str
    row: Break


def candidate_rows(text: str, path: Path, top: Path, rows: Sequence[Break]) -> list[Break]:
    """Return the rows that a file may use, judged by its words, so that few files need parsing.

    Rows about a module that the project has itself, such as its own `imp.py`, are left out.
    """
    words = set(_WORD.findall(text))
    candidates = []
    for row in rows:
        if not (row.words <= words and row.text in text):
            continue
        if not _is_own_module(row.name.partition(".")[0], path, top):
            candidates.append(row)
    return candidates


def _is_own_module(module: str, importer: Path, top: Path) -> bool:
    """Return whether `import module` in `importer` finds one of the project's files."""
    folders = [top]
    if not (importer.parent / "__init__.py").exists():  # a script also imports from its own folder
        folders.append(importer.parent)
    for folder in folders:
        if (folder / f"{module}.py").is_file() or (folder / module / "__init__.py").is_file():
            return True
    return False


def without_redefined(rows: Sequence[Break], texts: Iterable[str]) -> list[Break]:
    """Leave out each name that the project gives another meaning, as in `np.float = np.float32`.

    The assignment holds in every file, so the usual successor would change the result.
    """
    last_names = "|".join(sorted({re.escape(row.name.rpartition(".")[2]) for row in rows}))
    possible_assignment = re.compile(rf"\.(?:{last_names}) *=[^=]")
    successors = {row.name: row.to for row in rows}
    redefined = set()
    for text in texts:
        file = try_parse_python(text) if possible_assignment.search(text) else None
        if file is None:
            continue
        for name, value in _attribute_assignments(file):
            if name in successors and value != successors[name]:
                redefined.add(name)
    return [row for row in rows if row.name not in redefined or row.is_about_calls]


def _attribute_assignments(file: PythonFile) -> Iterator[tuple[str, str]]:
    """Yield the qualified name of each attribute that is assigned, and the name of its value."""
    for node in file.nodes:
        if not isinstance(node, syntax.Assign):
            continue
        value = file.qualified_name(node.value)
        if not value and isinstance(node.value, syntax.Name):
            value = node.value.id
        for target in node.targets:
            if isinstance(target, syntax.Attribute):
                yield file.qualified_name(target), value


def find_sites(file: PythonFile, rows: Sequence[Break]) -> list[BreakSite]:
    """Return the uses of these rows that nothing guards, in the order of the text."""
    name_rows: dict[str, Break] = {}
    for row in rows:
        if not row.is_about_calls:
            name_rows.setdefault(row.name, row)
    sites = [
        *_import_sites(file, name_rows),
        *_attribute_sites(file, name_rows),
        *_call_sites(file, [row for row in rows if row.is_about_calls and not row.values]),
    ]
    for row in rows:
        if row.values:
            sites += [BreakSite(node, row.name, row) for node in broken_expressions(file, row)]
    unguarded = _without_guarded(file, sites)
    return sorted(unguarded, key=lambda site: (site.node.lineno, site.node.col_offset))


def _without_guarded(file: PythonFile, sites: list[BreakSite]) -> list[BreakSite]:
    """Leave out the sites where the code already expects that the name may be missing."""
    guards = MissingNameGuards(file, {site.node for site in sites})
    # The file puts these back itself, as in `np.float = float`.
    restored = set()
    for node in file.nodes:
        if isinstance(node, syntax.Attribute) and isinstance(node.ctx, syntax.Store):
            restored.add(file.qualified_name(node))
    guarded = {site.node for site in sites if site.row.name in restored or guards.cover(site.node)}
    # A guard around an import also covers the uses of what it imports.
    guarded_imports = {
        site.name for site in sites if site.node in guarded and isinstance(site.node, syntax.alias)
    }
    unguarded = []
    for site in sites:
        if site.node in guarded:
            continue
        if isinstance(site.node, syntax.alias) or guarded_imports.isdisjoint(_prefixes(site.name)):
            unguarded.append(site)
    return unguarded


def _prefixes(name: str) -> Iterator[str]:
    """Yield `a.b.c`, `a.b` and `a`."""
    while name:
        yield name
        name = name.rpartition(".")[0]


def _row_for(name: str, rows: Mapping[str, Break]) -> Break | None:
    """Return the row about this name, or else about the nearest module that holds it."""
    for prefix in _prefixes(name):
        if prefix in rows:
            return rows[prefix]
    return None


def _import_sites(file: PythonFile, rows: Mapping[str, Break]) -> Iterator[BreakSite]:
    for statement in file.nodes:
        if not isinstance(statement, syntax.AnyImport):
            continue
        for alias in statement.names:
            name = syntax.imported_name(statement, alias)
            if row := _row_for(name, rows):
                yield BreakSite(alias, name, row)


def _attribute_sites(file: PythonFile, rows: Mapping[str, Break]) -> Iterator[BreakSite]:
    """Yield the longest broken name of each chain of attributes that starts at an import."""
    for node in file.nodes:
        imported = file.qualified_name(node) if isinstance(node, syntax.Name) else ""
        if not imported:
            continue
        import_row = _row_for(imported, rows)
        if import_row and import_row.to is not None:
            continue  # the import will give this name its successor
        longest = None
        chain = file.parents[node]
        while isinstance(chain, syntax.Attribute) and isinstance(chain.ctx, syntax.Load):
            name = file.qualified_name(chain)
            if name in rows:
                longest = BreakSite(chain, name, rows[name])
            chain = file.parents[chain]
        if longest:
            yield longest


def _call_sites(file: PythonFile, rows: Sequence[Break]) -> Iterator[BreakSite]:
    calls = file.calls() if rows else []
    for row in rows:
        for call in calls:
            if _breaks_call(file, call, row):
                yield BreakSite(call, row.name, row)


def _breaks_call(file: PythonFile, call: syntax.Call, row: Break) -> bool:
    """Return whether a call passes an argument that is gone, or lacks one that is now needed."""
    if row.is_about_option:
        return _adds_only_old_option(file, call, row)
    if file.qualified_name(call.func) != row.name:
        return False
    keywords = {keyword.arg for keyword in call.keywords}
    if row.keyword:
        return row.keyword in keywords
    if row.lacks in keywords or unpacks_arguments(call):
        return False
    outer = file.parents[call]
    method = outer.func if isinstance(outer, syntax.Call) else None
    if isinstance(method, syntax.Attribute) and method.attr == row.unless_passed_to:
        return False
    return row.position is None or len(call.args) < row.position


def unpacks_arguments(call: syntax.Call) -> bool:
    """Return whether a call has `*` or `**`, so that nobody knows what it passes."""
    has_double_star = any(keyword.arg is None for keyword in call.keywords)
    return has_double_star or any(isinstance(argument, syntax.Starred) for argument in call.args)


def _adds_only_old_option(file: PythonFile, call: syntax.Call, row: Break) -> bool:
    """Return whether a call adds an option such as `--local_rank`, whose new spelling is absent."""
    if syntax.last_name(call.func) != "add_argument":
        return False
    if row.name not in map(syntax.string, call.args):
        return False
    return row.to not in map(syntax.string, file.nodes)
