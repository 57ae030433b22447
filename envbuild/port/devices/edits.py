"""Turn a site's change into an edit that is safe at its place, or say why there is none."""

import re

from envbuild.port.devices.files import ScannedFile
from envbuild.port.devices.model import COPY_FUNCTION, CudaSite, DeviceEdit
from envbuild.port.devices.names import can_import_torch, imported_packages, name_of_torch
from envbuild.port.devices.project import DeviceFacts
from envbuild.port.devices.sharing import Sharing
from envbuild.port.devices.visibility import Visibility
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

IS_AVAILABLE = "torch.cuda.is_available()"
# This test does not start CUDA. It is weaker, since it is also true of a CUDA build with no GPU.
IS_BUILT = "torch.backends.cuda.is_built()"

_CODES_THAT_MOVE_TENSORS = ("cuda-method", "cuda-device", "cuda-tensor-type")
# Under these nodes, `a if b else c` needs no parentheses.
_TAKES_ANY_EXPRESSION = (
    *(syntax.Assign, syntax.AnnAssign, syntax.AugAssign, syntax.Return, syntax.Expr),
    *(syntax.keyword, syntax.arguments, syntax.withitem, syntax.Lambda),
    *(syntax.List, syntax.Tuple, syntax.Set, syntax.ListComp),
)
_TORCH_OUTSIDE_STRING = re.compile(r'(?<!")\btorch\b')
_PRINTED_EXPRESSION = re.compile(r"=\s*[}!:]")


def edit_for(
    site: CudaSite,
    scanned: ScannedFile,
    visibility: Visibility,
    sharing: Sharing,
    project: DeviceFacts,
) -> DeviceEdit | str:
    """Return the edit that fixes a site, or else advice for a person."""
    file, change = scanned.python, site.change
    if change is None:
        return site.advice
    node = change.node
    if compiling_file := project.torchscript.file_that_compiles(scanned, node):
        return (
            f"TorchScript, which {compiling_file.name} uses, may compile this and cannot test for"
            " a GPU: take the device from an input tensor."
        )
    if site.code in _CODES_THAT_MOVE_TENSORS and (move := sharing.unsafe_move(node)):
        shown = f"`{syntax.unparse(move)[:60]}`"
        return (
            f"{shown} or its source may be changed in place, so it matters whether that call"
            " copies: choose the device by hand, and add .clone() where it copied. To run the line"
            " as it is, use the fake GPU of a rehearsal."
        )
    if change.form == "or_copy" and not _can_add_copy_function(file, node):
        return f"Choose the device by hand: the name `{COPY_FUNCTION}` cannot be added here."
    torch = name_of_torch(file, node)
    if torch is None and not can_import_torch(file, node):
        return "Choose the device by hand: the name `torch` is not torch's at this point."
    may_use_torch = torch is not None or (project.has_torch and imported_packages(file))
    if site.code == "cuda-device" and not may_use_torch:
        return 'This file does not use torch, so it cannot test for a GPU: set "cpu" by hand.'
    f_strings = [parent for parent in file.ancestors(node) if isinstance(parent, syntax.JoinedStr)]
    if f_strings and not _fits_in_f_string(file, f_strings):
        return "Move the expression out of the f-string, and scan again."
    quote = _choose_quote(scanned, node, f_strings)

    def in_files_style(code: str) -> str:
        return _TORCH_OUTSIDE_STRING.sub(torch or "torch", code).replace('"', quote)

    would_start_cuda_too_early = site.leaves_cuda_idle and (
        visibility.may_be_set_after(node) or project.startup.may_precede_setting(scanned, node)
    )
    return DeviceEdit(
        form=change.form,
        node=node,
        test=in_files_style(IS_BUILT if would_start_cuda_too_early else IS_AVAILABLE),
        cpu=in_files_style(change.cpu),
        quote=quote,
        needs_parentheses=_needs_parentheses(node, file.parents[node]),
        needs_import=torch is None,
        has_weak_test=would_start_cuda_too_early,
    )


def _can_add_copy_function(file: PythonFile, at: syntax.expr) -> bool:
    """Return whether the function's name is free, or is that of an earlier fix."""
    return all(
        isinstance(binding, syntax.FunctionDef) and file.scope(binding) is file.tree
        for binding in file.bindings(COPY_FUNCTION, at)
    )


def _first_line_of(file: PythonFile, node: syntax.expr) -> str:
    """Return a node's source, up to the end of its first line."""
    line, column, end_line, end_column = file.source_range(node)
    if line == end_line:
        return file.lines[line - 1][column:end_column]
    return file.lines[line - 1][column:]


def _fits_in_f_string(file: PythonFile, f_strings: list[syntax.JoinedStr]) -> bool:
    """Return whether a field of these nested f-strings can be rewritten.

    Before Python 3.12 a field cannot hold its f-string's own kind of quote, so there must be only
    one. And in f"{x=}" the expression's text is printed, so it must not change.
    """
    if len(f_strings) > 1 or f_strings[0].lineno != f_strings[0].end_lineno:
        return False
    return not _PRINTED_EXPRESSION.search(file.source(f_strings[0]))


def _choose_quote(
    scanned: ScannedFile, node: syntax.expr, f_strings: list[syntax.JoinedStr]
) -> str:
    """Choose the quote for new strings: not the f-string's, else the node's, else the file's."""
    if f_strings:
        return "'" if scanned.python.source(f_strings[0]).endswith('"') else '"'
    own_quote = re.search("[\"']", _first_line_of(scanned.python, node))
    return own_quote[0] if own_quote else scanned.usual_quote


def _needs_parentheses(node: syntax.expr, parent: syntax.AST) -> bool:
    """Return whether a conditional expression in the place of `node` must be in parentheses."""
    if isinstance(parent, syntax.Call):
        return parent.func is node
    if isinstance(parent, syntax.Dict):
        # Only as `**node`, which is a value with no key.
        return node in parent.values and parent.keys[parent.values.index(node)] is None
    return not isinstance(parent, _TAKES_ANY_EXPRESSION)
