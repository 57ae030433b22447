"""Write the successors of Python names, whether they are imported or used as attributes."""

import builtins
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from envbuild.port.api_breaks.calls import call_edits, call_of, is_suitable_call
from envbuild.port.api_breaks.table import Break
from envbuild.port.api_breaks.uses import BreakSite
from envbuild.port.api_breaks.values import value_edits
from envbuild.source.draft import Edit
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile

_COMMENT = re.compile(r"#[^\r\n]*")
# A successor is either a dotted name, or an expression such as `(str, bytes)`.
_DOTTED_NAME = re.compile(r"[A-Za-z_][\w.*]*")
_VARIABLE = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_CONSTANT_FUNCTION = re.compile(r"\(lambda: (.*)\)")


class SuccessorEdits(NamedTuple):
    """These are edits to a file, and the sites that they fix."""

    edits: list[Edit]
    fixed: list[BreakSite]


def write_successors(
    file: PythonFile, sites: Sequence[BreakSite], rows: Sequence[Break]
) -> SuccessorEdits:
    """Fix those of the sites that can be fixed safely. `rows` is the whole table of breaks."""
    sites = [site for site in sites if _successor_fits(file, site)]
    edits: list[Edit] = []
    fixed: list[BreakSite] = []
    for site in sites:
        if site.row.to is None or isinstance(site.node, syntax.alias):
            continue
        if isinstance(site.node, syntax.Call):
            site_edits = call_edits(file, site.node, site.row)
        elif isinstance(site.node, syntax.Attribute):
            site_edits = _attribute_edits(file, site.node, site.row)
        else:
            site_edits = value_edits(file, site.node, site.row)
        if site_edits:
            edits += site_edits
            fixed.append(site)

    # Imports come second: that of a module which is gone is dropped only once no use is left.
    rewritten = {site.node for site in fixed}
    replacements: dict[syntax.alias, list[str]] = {}
    for site in sites:
        if not isinstance(site.node, syntax.alias):
            continue
        if site.row.to is not None:
            statements = _bind_successor(file, site.node, site)
        else:
            statements = _drop_module(file, site.node, site.name, rows, rewritten)
        if statements is not None:
            replacements[site.node] = statements
            fixed.append(site)
    for node in file.nodes:
        if isinstance(node, syntax.AnyImport) and replacements.keys() & node.names:
            edits.append(_rewrite_import(file, node, replacements))
    return SuccessorEdits(edits, fixed)


def _successor_fits(file: PythonFile, site: BreakSite) -> bool:
    """Return whether the row's successor would mean here what the old name meant."""
    row, node = site.row, site.node
    if isinstance(node, syntax.Call) or row.to is None:
        return True
    # A builtin by itself can be reached through `builtins`, but not one inside an expression.
    if not _DOTTED_NAME.fullmatch(row.to):
        used_builtins = {word for word in _VARIABLE.findall(row.to) if hasattr(builtins, word)}
        if used_builtins & file.bound:
            return False
    if row.only_calls is None:
        return True
    uses = file.reads(node.asname or node.name) if isinstance(node, syntax.alias) else [node]
    return all(is_suitable_call(file, use, row.only_calls) for use in uses)


def _can_import(file: PythonFile, module: str) -> bool:
    """Return whether importing a module would hide none of the file's own names."""
    name = module.partition(".")[0]
    if name in file.assigned:
        return False
    return all(binding.meaning == name for binding in file.imports.get(name, ()))


# Attributes, such as `np.float`


def _attribute_edits(file: PythonFile, chain: syntax.Attribute, row: Break) -> list[Edit]:
    """Return the edits that replace a chain of attributes, or none if that is not safe."""
    assert row.to is not None
    # Before Python 3.12, the position of a name inside an f-string may be wrong.
    source = file.source(chain)
    if not source.endswith(chain.attr) or "#" in source:
        return []
    start = _shared_start(file, chain, row.to) if row.module else None
    if start and row.module:
        edits = _replace_end(file, chain, start, row.to, row.module)
    else:
        edits = _replace_whole(file, chain, row.to, row.module)
    if not (edits and row.then):
        return edits
    call = call_of(file, chain)
    if call is None:
        return []
    _, end = file.span(call)
    return [*edits, Edit(end, end, row.then)]


def _links(chain: syntax.expr) -> Iterator[syntax.expr]:
    """Yield the nodes of `a.b.c`, `a.b` and `a`."""
    yield chain
    while isinstance(chain, syntax.Attribute):
        chain = chain.value
        yield chain


def _is_within(name: str, prefix: str) -> bool:
    """Return whether a dotted name is `prefix` or something inside it."""
    return name == prefix or name.startswith(f"{prefix}.")


def _shared_start(file: PythonFile, chain: syntax.expr, successor: str) -> syntax.expr | None:
    """Return the longest start of a chain that its successor has too, such as `np` in `np.Inf`."""
    if _DOTTED_NAME.fullmatch(successor):
        for link in _links(chain):
            if _is_within(successor, file.qualified_name(link)):
                return link
    return None


def _replace_end(
    file: PythonFile, chain: syntax.expr, start: syntax.expr, successor: str, module: str
) -> list[Edit]:
    """Replace what follows `start`, so that the file's own spelling of the start stays."""
    start_name = file.qualified_name(start)
    edit = editing.replace(file, chain, file.source(start) + successor.removeprefix(start_name))
    if _is_within(start_name, module):
        return [edit]
    return _with_import(file, edit, module, chain)


def _replace_whole(
    file: PythonFile, chain: syntax.expr, successor: str, module: str | None
) -> list[Edit]:
    """Replace a chain with a builtin, an expression, or a name from another package."""
    if not module and file.may_hide_builtin(successor):
        successor, module = f"builtins.{successor}", "builtins"
    edit = editing.replace(file, chain, successor)
    call, constant = call_of(file, chain), _CONSTANT_FUNCTION.fullmatch(successor)
    if call and constant and not call.args:  # `(lambda: True)()` is just `True`
        edit = editing.replace(file, call, constant[1])
    if not module:
        return [edit]
    *_, root = _links(chain)
    if file.source(root) == file.qualified_name(root) == module and _can_import(file, module):
        return [edit]
    return _with_import(file, edit, module, chain)


def _with_import(file: PythonFile, edit: Edit, module: str, chain: syntax.expr) -> list[Edit]:
    """Return an edit together with the import that it needs, or nothing if that is not safe."""
    if not _can_import(file, module):
        return []
    imports = editing.also_import(file, module, chain)
    return [] if imports is None else [edit, *imports]


# Imports, such as `from collections import Mapping`


def _bind_successor(file: PythonFile, alias: syntax.alias, site: BreakSite) -> list[str] | None:
    """Return the statements that bind an imported name to its successor, or None if unsafe."""
    row = site.row
    assert row.to is not None
    if row.then:
        return None
    name = alias.asname or alias.name
    successor = row.to + site.name.removeprefix(row.name)
    if "." in name:  # `import a.b` binds a, and the chains that start with it are rewritten
        package = name.partition(".")[0]
        is_in_package = successor.startswith(f"{package}.")
        return [f"import {successor if is_in_package else package}"]

    if row.module is None:
        if name == successor or file.may_hide_builtin(successor):
            return [_import_as(f"builtins.{successor}", name)]
        return [f"{name} = {successor}"]
    if not _DOTTED_NAME.fullmatch(successor):
        if not _can_import(file, row.module) or editing.would_hide(file, row.module, alias):
            return None
        return [f"import {row.module}", f"{name} = {successor}"]
    if successor == row.module:
        return [f"import {name}" if name == successor else f"import {successor} as {name}"]
    return [_import_as(successor, name)]


def _import_as(qualified_name: str, name: str) -> str:
    """Return the `from` import that binds `name` to something inside a module."""
    module, _, attribute = qualified_name.rpartition(".")
    statement = f"from {module} import {attribute}"
    return statement if name == attribute else f"{statement} as {name}"


def _drop_module(
    file: PythonFile,
    alias: syntax.alias,
    module: str,
    rows: Sequence[Break],
    rewritten: Set[syntax.AST],
) -> list[str] | None:
    """Return what stays of the import of a module that is gone, or None while it is still used."""
    if not any(row.to is not None and row.name.startswith(f"{module}.") for row in rows):
        return None
    for node in file.nodes:
        if file.qualified_name(node) == module and rewritten.isdisjoint(file.ancestors(node)):
            return None
    name = alias.asname or alias.name
    if "." in name:  # `import torch._six` also bound `torch`
        return [f"import {name.partition('.')[0]}"]
    return []


def _rewrite_import(
    file: PythonFile, statement: syntax.AnyImport, replacements: Mapping[syntax.alias, list[str]]
) -> Edit:
    """Rewrite an import, with other statements in place of some of its names."""
    kept = [alias for alias in statement.names if alias not in replacements]
    added: list[str] = []
    for alias in statement.names:
        added += replacements.get(alias, ())
    statements = [*editing.import_statement(statement, kept), *dict.fromkeys(added)]
    # Only a parenthesised import holds comments, and it holds no strings.
    comments = _COMMENT.findall(file.source(statement))
    # An indented line stays, as another import may be about to take its indentation.
    if statements or comments or statement.col_offset:
        return editing.replace(file, statement, *comments, *(statements or ["pass"]))
    (removal,) = editing.without_statements(file, [statement])
    return removal
