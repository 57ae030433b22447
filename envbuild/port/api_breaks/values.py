"""Find and mend expressions that a release breaks for their values, though every name remains."""

import re
from collections.abc import Iterator

from envbuild.port.api_breaks.table import Break
from envbuild.source.draft import Edit
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# NumPy's functions that take values and a dtype: where each has the values, and where the dtype.
_ARRAY_MAKERS = {"numpy.array": (0, 1), "numpy.asarray": (0, 1), "numpy.full": (1, 2)}
_LOSS_FUNCTION = re.compile(r"torch\.nn\.functional\.(\w+_loss|\w*cross_entropy\w*|kl_div)")
# The losses that take more than two tensors.
_TENSORS_OF_LOSS = dict.fromkeys(
    ("cosine_embedding_loss", "margin_ranking_loss", "triplet_margin_loss"), 3
)
_LOSS_CLASS = re.compile(r"torch\.nn\.\w+Loss")
_LOSS_NAME = re.compile(r"loss(?!es)", re.IGNORECASE)


def broken_expressions(file: PythonFile, row: Break) -> Iterator[syntax.expr]:
    """Yield the expressions of the kind that the row's `values` names."""
    if row.values == "integer-out-of-range":
        for value in _values_given_to(file, row.name):
            number = _integer(value)
            if number is not None and _wrapped(number, row.name) != number:
                yield value
        return
    for indexed, tensor in _indexed_data(file):
        if _has_one_element(file, tensor):
            if row.values == "scalar-indexed":
                yield indexed
        elif row.values == "loss-indexed" and _LOSS_NAME.search(syntax.last_name(tensor)):
            yield indexed


def value_edits(file: PythonFile, expression: syntax.expr, row: Break) -> list[Edit]:
    """Return the edits that give the old result, or none if they cannot be made safely."""
    # Before Python 3.12, positions inside an f-string may be wrong.
    if any(isinstance(outer, syntax.JoinedStr) for outer in file.ancestors(expression)):
        return []
    start, end = file.span(expression)
    number = _integer(expression)
    if number is not None:
        wrapped = _wrapped(number, row.name)
        return [Edit(start, end, f"0x{wrapped:X}" if wrapped > 255 else str(wrapped))]
    if file.source(expression).endswith(".data[0]"):
        return [Edit(end - len(".data[0]"), end, ".item()")]
    return []


# Integers


def _values_given_to(file: PythonFile, integer_type: str) -> Iterator[syntax.expr]:
    """Yield each value that a call turns into this type of NumPy, also from inside lists."""
    for call in file.calls(integer_type):
        if call.args:
            yield from _elements(call.args[0])
    for call in file.calls(*_ARRAY_MAKERS):
        values_position, dtype_position = _ARRAY_MAKERS[file.qualified_name(call.func)]
        values = syntax.argument(call, values_position, "object", "a", "fill_value")
        dtype = syntax.argument(call, dtype_position, "dtype")
        if values and integer_type in (file.qualified_name(dtype), f"numpy.{syntax.string(dtype)}"):
            yield from _elements(values)


def _elements(value: syntax.expr) -> Iterator[syntax.expr]:
    if isinstance(value, syntax.List | syntax.Tuple):
        for element in value.elts:
            yield from _elements(element)
    else:
        yield value


def _integer(expression: syntax.expr) -> int | None:
    """Return the value of a literal such as 300 or -1."""
    match expression:
        case syntax.Constant(int(number)):
            return number
        case syntax.UnaryOp(syntax.USub(), syntax.Constant(int(number))):
            return -number
    return None


def _wrapped(number: int, integer_type: str) -> int:
    """Return what NumPy 1 made of a number in a type such as numpy.uint8: its lowest bits."""
    kind, _, bits = integer_type.partition("int")
    count: int = 2 ** int(bits)
    lowest = 0 if kind.endswith("u") else -count // 2
    return (number - lowest) % count + lowest


# Tensors with no dimensions


def _indexed_data(file: PythonFile) -> Iterator[tuple[syntax.expr, syntax.expr]]:
    """Yield each `X.data[0]` that may be read as a number, with its X."""
    for node in file.nodes:
        match node:
            case syntax.Subscript(
                syntax.Attribute(tensor, "data"), syntax.Constant(0), syntax.Load()
            ):
                # Code that goes on with `.item()` or `[1]` expects a tensor, and not a number.
                if not isinstance(file.parents[node], syntax.Attribute | syntax.Subscript):
                    yield node, tensor


def _has_one_element(file: PythonFile, tensor: syntax.expr) -> bool:
    """Return whether the code shows that a tensor is a single number."""
    if isinstance(tensor, syntax.Name) and _is_backpropagated(file, tensor):
        return True
    values = file.possible_values(tensor) or [tensor]
    return all(_is_reduction(file, value) for value in values)


def _is_backpropagated(file: PythonFile, variable: syntax.Name) -> bool:
    """Return whether this value gets `backward()`, which only a single number can take bare."""
    bindings = file.bindings_of(variable)
    assigned_lines = [getattr(binding, "lineno", 0) for binding in bindings]
    for call in file.calls():
        match call:
            case syntax.Call(syntax.Attribute(syntax.Name() as owner, "backward"), [], []):
                first, last = sorted([owner.lineno, variable.lineno])
                is_reassigned = any(first < line <= last for line in assigned_lines)
                if bindings and file.bindings_of(owner) == bindings and not is_reassigned:
                    return True
    return False


def _is_reduction(file: PythonFile, value: syntax.expr | None) -> bool:
    """Return whether this is a call of one of torch's losses, or the sum or mean of a tensor."""
    if not isinstance(value, syntax.Call):
        return False
    if isinstance(value.func, syntax.Attribute) and value.func.attr in ("mean", "sum"):
        return not value.args and not value.keywords
    if _LOSS_FUNCTION.fullmatch(file.qualified_name(value.func)):
        return _reduces(value, _TENSORS_OF_LOSS.get(syntax.last_name(value.func), 2))
    criteria = file.possible_values(value.func)
    return bool(criteria) and all(_is_reducing_loss_module(file, module) for module in criteria)


def _is_reducing_loss_module(file: PythonFile, module: syntax.expr | None) -> bool:
    if isinstance(module, syntax.Call) and syntax.last_name(module.func) in ("cuda", "to"):
        module = module.func.value if isinstance(module.func, syntax.Attribute) else None
    if not isinstance(module, syntax.Call):
        return False
    return bool(_LOSS_CLASS.fullmatch(file.qualified_name(module.func))) and _reduces(module, 0)


def _reduces(call: syntax.Call, tensors: int) -> bool:
    """Return whether a loss of this many tensors is sure to give one number, not one per sample."""
    # `reduce` and `reduction` may come by position, but never as the first option.
    if len(call.args) > tensors + 1 or any(isinstance(each, syntax.Starred) for each in call.args):
        return False
    for keyword in call.keywords:
        if keyword.arg in (None, "reduce"):
            return False
        if keyword.arg == "reduction" and syntax.string(keyword.value) in (None, "none"):
            return False
    return True
