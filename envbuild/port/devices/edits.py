"""Turn a site's change into an edit that is safe at its place, or say why there is none."""

import ast
import re

from envbuild.port.devices.files import ScannedFile
from envbuild.port.devices.model import COPY, CudaSite, DeviceChange, DeviceEdit
from envbuild.port.devices.project import DeviceFacts
from envbuild.port.devices.visibility import Visibility
from envbuild.source.python.tree import Tree

AVAILABLE = "torch.cuda.is_available()"
# This test does not start CUDA. It is weaker, since it is also true of a CUDA build with no GPU.
BUILT = "torch.backends.cuda.is_built()"

_MOVING = ("cuda-method", "cuda-device", "cuda-tensor-type")
_TAKES_ANY_EXPRESSION = (
    ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr | ast.keyword | ast.arguments
    | ast.List | ast.Tuple | ast.Set | ast.withitem | ast.ListComp | ast.Lambda
)  # fmt: skip


def edit_for(
    site: CudaSite, module: ScannedFile, visibility: Visibility, project: DeviceFacts
) -> DeviceEdit | str:
    """The edit, or advice for a person."""
    tree, change = module.tree, site.change
    if change is None:
        return site.advice
    ancestors = [parent for _, parent in tree.steps_up(change.node)]
    if compiler := project.torchscript.compiles(module, change.node):
        return (
            f"TorchScript, which {compiler.name} uses, may compile this and cannot test for a GPU:"
            " take the device from an input tensor."
        )
    if site.code in _MOVING and (move := module.sharing.changed_move(change.node)):
        where = f"`{ast.unparse(move)[:60]}`"
        return (
            f"{where} or its source is changed in place, so it matters whether that call copies:"
            " choose the device by hand, and add .clone() where it copied."
        )
    if change.form == "or_copy" and not _can_name_copy(tree, change.node):
        return f"Choose the device by hand: the name `{COPY}` cannot be added here."
    torch = tree.name_of_torch(change.node)
    if torch is None and not tree.can_import_torch(change.node):
        return "Choose the device by hand: the name `torch` is not torch's at this point."
    if torch is None and site.code == "cuda-device" and not (project.has_torch and tree.imported):
        return 'This file does not use torch, so it cannot test for a GPU: set "cpu" by hand.'
    strings = [parent for parent in ancestors if isinstance(parent, ast.JoinedStr)]
    if strings and not _fits_in_string(tree, strings):
        return "Move the expression out of the f-string, and scan again."
    quote = _quote(tree, change, strings)

    def spelled(code: str) -> str:
        return re.sub(r'(?<!")\btorch\b', torch or "torch", code).replace('"', quote)

    too_early = site.idle and (
        visibility.may_be_set_after(change.node)
        or project.startup.may_precede_setting(module, change.node)
    )
    return DeviceEdit(
        form=change.form,
        span=tree.span(change.node),
        test=spelled(BUILT if too_early else AVAILABLE),
        cpu=spelled(change.cpu),
        quote=quote,
        needs_parentheses=_needs_parentheses(change.node, ancestors[0]),
        needs_import=torch is None,
    )


def _can_name_copy(tree: Tree, at: ast.expr) -> bool:
    """Return whether the helper's name is free, or is that of an earlier fix."""
    return all(
        isinstance(binding, ast.FunctionDef) and tree.scope(binding) is tree.module
        for binding in tree.bindings(COPY, at)
    )


def _source(tree: Tree, node: ast.expr) -> str:
    line, start, last, end = tree.span(node)
    return tree.lines[line - 1][start : end if line == last else None]


def _fits_in_string(tree: Tree, strings: list[ast.JoinedStr]) -> bool:
    """Before Python 3.12, an f-string's fields cannot hold its own kind of quote."""
    source = _source(tree, strings[0])
    one_line = strings[0].lineno == strings[0].end_lineno
    # In f"{x=}" the expression's text is printed.
    return len(strings) == 1 and one_line and not re.search(r"=\s*[}!:]", source)


def _quote(tree: Tree, change: DeviceChange, strings: list[ast.JoinedStr]) -> str:
    if strings:
        return "'" if _source(tree, strings[0]).endswith('"') else '"'
    own = re.search("[\"']", _source(tree, change.node))
    return own[0] if own else tree.usual_quote


def _needs_parentheses(node: ast.expr, parent: ast.AST) -> bool:
    if isinstance(parent, ast.Call):
        return parent.func is node
    if isinstance(parent, ast.Dict):  # `**x` has no key
        return any(
            not key and value is node for key, value in zip(parent.keys, parent.values, strict=True)
        )
    return not isinstance(parent, _TAKES_ANY_EXPRESSION)
