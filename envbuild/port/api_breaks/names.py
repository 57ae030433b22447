"""Write the successors of Python names, whether they are imported or used as attributes."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence, Set

from envbuild.port.api_breaks.calls import call_edits, fits
from envbuild.port.api_breaks.table import Break
from envbuild.port.api_breaks.uses import BrokenUse
from envbuild.source.draft import Edit
from envbuild.source.python.text import Import, Script, import_statement

_COMMENT = re.compile(r"#[^\r\n]*")
_DOTTED = re.compile(r"[A-Za-z_][\w.*]*")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_CONSTANT_FUNCTION = re.compile(r"\(lambda: (.*)\)")


def mend(
    script: Script, sites: Sequence[BrokenUse], rows: Sequence[Break]
) -> tuple[list[Edit], list[BrokenUse]]:
    """The edits for these sites, and the sites that the edits mend."""
    sites = [site for site in sites if _successor_fits(script, site)]
    edits: list[Edit] = []
    mended: list[BrokenUse] = []
    for site in sites:
        if site.row.to is None or isinstance(site.node, ast.alias):
            continue
        if isinstance(site.node, ast.Call):
            new = call_edits(script, site.node, site.row)
        else:
            new = _followed(script, site.node, site.row, _chain(script, site.node, site.row))
        edits += new
        mended += [site] if new else []
    rewritten = {site.node for site in mended}
    bindings: dict[ast.AST, list[str]] = {}
    for site in sites:
        if not isinstance(site.node, ast.alias):
            continue
        if site.row.to is not None:
            statements = _binding(script, site.node, site)
        else:
            statements = _dropped(script, site.node, site.name, rows, rewritten)
        if statements is not None:
            bindings[site.node] = statements
            mended.append(site)
    for node in script.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom) and bindings.keys() & node.names:
            edits.append(_reimport(script, node, bindings))
    return edits, mended


def _successor_fits(script: Script, site: BrokenUse) -> bool:
    """Return whether the row's successor would mean here what the old name meant."""
    row, node = site.row, site.node
    if isinstance(node, ast.Call) or row.to is None:
        return True
    # A builtin by itself can be reached through `builtins`, but not one inside an expression.
    if not _DOTTED.fullmatch(row.to):
        words = {word for word in _NAME.findall(row.to) if hasattr(builtins, word)}
        if words & script.bound:
            return False
    if row.only_calls is None:
        return True
    uses = script.reads(node.asname or node.name) if isinstance(node, ast.alias) else [node]
    return all(fits(script, use, row.only_calls) for use in uses)


def _links(chain: ast.expr) -> Iterator[ast.expr]:
    """`a.b.c`, `a.b` and `a`."""
    yield chain
    while isinstance(chain, ast.Attribute):
        chain = chain.value
        yield chain


def _chain(script: Script, chain: ast.Attribute, row: Break) -> list[Edit]:
    assert row.to is not None
    new, module = row.to, row.module
    # Before Python 3.12, the position of a name inside an f-string may be wrong.
    if not script.source(chain).endswith(chain.attr) or "#" in script.source(chain):
        return []
    if _DOTTED.fullmatch(new) and module:
        # Keep the script's own spelling of the start, as in `np.inf`.
        for link in _links(chain):
            if f"{new}.".startswith(f"{(start := script.dotted(link))}."):
                edit = script.replace(chain, script.source(link) + new.removeprefix(start))
                if f"{start}.".startswith(f"{module}."):
                    return [edit]
                imports = script.also_import(module, chain) if _is_free(script, module) else None
                return [] if imports is None else [edit, *imports]
    if not module and script.may_hide_builtin(new):
        new, module = f"builtins.{new}", "builtins"
    if module and not _is_free(script, module):
        return []
    replaced: ast.expr = chain
    call, constant = script.parents[chain], _CONSTANT_FUNCTION.fullmatch(new)
    if constant and isinstance(call, ast.Call) and call.func is chain and not call.args:
        replaced, new = call, constant[1]
    root = list(_links(chain))[-1]
    is_imported = not module or script.source(root) == script.dotted(root) == module
    imports = [] if is_imported else script.also_import(module or "", chain)
    return [] if imports is None else [script.replace(replaced, new), *imports]


def _followed(script: Script, chain: ast.Attribute, row: Break, edits: list[Edit]) -> list[Edit]:
    if not (row.then and edits):
        return edits
    call = script.parents[chain]
    if not (isinstance(call, ast.Call) and call.func is chain):
        return []
    end = script.span(call)[1]
    return [*edits, Edit(end, end, row.then)]


def _is_free(script: Script, module: str) -> bool:
    """Whether importing it would hide nothing of the script's own."""
    first = module.partition(".")[0]
    return first not in script.bound or (
        first not in script.assigned and all(name == first for name, _ in script.imports[first])
    )


def _binding(script: Script, alias: ast.alias, site: BrokenUse) -> list[str] | None:
    """The statements that give an imported name its successor."""
    row, name = site.row, alias.asname or alias.name
    assert row.to is not None
    if row.then:
        return None
    new = row.to + site.name.removeprefix(row.name)
    if "." in name:  # `import a.b` binds a; the chains that start with it are rewritten
        first = name.partition(".")[0]
        return [f"import {new}"] if new.startswith(f"{first}.") else [f"import {first}"]
    if row.module is None:
        is_builtin = name == new or script.may_hide_builtin(new)
        statement, bound = f"from builtins import {new}", new
        if not is_builtin:
            return [f"{name} = {new}"]
    elif not _DOTTED.fullmatch(new):
        if not _is_free(script, row.module) or script.would_hide(row.module, alias):
            return None
        return [f"import {row.module}", f"{name} = {new}"]
    elif new == row.module:
        statement, bound = f"import {new}", new
    else:
        package, _, bound = new.rpartition(".")
        statement = f"from {package} import {bound}"
    return [statement if name == bound else f"{statement} as {name}"]


def _dropped(
    script: Script, alias: ast.alias, module: str, rows: Sequence[Break], rewritten: Set[ast.AST]
) -> list[str] | None:
    """What stays of the import of a module that is gone. None while something still uses it."""
    if not any(row.to is not None and row.name.startswith(f"{module}.") for row in rows):
        return None
    for node in script.nodes:
        if script.dotted(node) == module and rewritten.isdisjoint(script.ancestors(node)):
            return None
    name = alias.asname or alias.name
    return [f"import {name.partition('.')[0]}"] if "." in name else []


def _reimport(script: Script, node: Import, bindings: dict[ast.AST, list[str]]) -> Edit:
    statements = import_statement(node, [alias for alias in node.names if alias not in bindings])
    statements += dict.fromkeys(each for alias in node.names for each in bindings.get(alias, ()))
    # Only a parenthesised import holds comments, and it holds no strings.
    comments = _COMMENT.findall(script.text, *script.span(node))
    # An indented line stays, as another import may be about to take its indentation.
    if statements or comments or node.col_offset:
        return script.replace(node, *comments, *statements or ["pass"])
    return next(script.without_statements([node]))
