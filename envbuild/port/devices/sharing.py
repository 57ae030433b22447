"""Find where it matters that a move to the GPU copies a tensor.

On a CPU, `x.to("cpu")` is `x` itself, so changing one of the two in place would change the other.
"""

import re
from collections.abc import Callable
from functools import cached_property

from envbuild.port.devices.memory import (
    SHARING,
    ChangesByName,
    Memory,
    argument_values,
    assignments,
    computes,
    declared_names,
    may_share,
)
from envbuild.port.devices.names import label, resolve, words
from envbuild.port.devices.rules import TENSOR_TYPE
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

_WEIGHTS = frozenset({"state_dict", "parameters", "named_parameters", "weight"})
_COPYING = frozenset({"clone", "copy", "deepcopy", "item", "tolist"})
_ALWAYS_NEW = (syntax.BinOp, syntax.Compare, syntax.Constant, syntax.List, syntax.ListComp)
# Without a device, these make a tensor on the CPU, whatever they are given.
_CPU_MAKERS = re.compile(
    r"torch\.(from_numpy|\w*Tensor|zeros|ones|empty|full|eye|arange|linspace|rand(n|int|perm)?)"
)
_LOOPS = (syntax.For, syntax.AsyncFor, syntax.While)


def is_new(file: PythonFile, value: syntax.expr) -> bool:
    """Return whether nothing else can share memory with this value."""
    while isinstance(value, syntax.Call):
        name = label(value.func)
        if resolve(file, value.func).startswith("torch."):
            if not (may_share(name, value.args) and value.args):
                return True
            value = value.args[0]
        elif isinstance(value.func, syntax.Attribute) and name in (*SHARING, "eval", "train"):
            value = value.func.value
        else:
            is_class = name[:1].isupper() and name not in SHARING and not name.endswith("Tensor")
            return is_class or (isinstance(value.func, syntax.Attribute) and computes(value))
    return isinstance(value, _ALWAYS_NEW)


class Sharing:
    """This tells whether the result of a file's code depends on a move's making a copy."""

    def __init__(self, file: PythonFile, elsewhere: Callable[[], ChangesByName]) -> None:
        self._file = file
        # This reads the whole project, so it is called only if a move depends on it.
        self._elsewhere = elsewhere

    @cached_property
    def _memory(self) -> Memory:
        return Memory(self._file, self._elsewhere())

    @cached_property
    def _declared(self) -> set[str]:
        return declared_names(self._file)

    def unsafe_move(self, site: syntax.AST) -> syntax.Call | None:
        """Return a move that would change a result if `site` named the CPU, or did not copy."""
        if self._weights_kept_on_cpu:
            return self._weights_kept_on_cpu
        for ancestor in self._file.ancestors(site):
            if not isinstance(ancestor, syntax.Call) or ancestor not in self._moves:
                continue
            if site not in syntax.walk(self._moves[ancestor]):  # so it is the move's device
                return ancestor if self._copy_matters(ancestor) else None
        match site:
            case syntax.Call(syntax.Attribute(receiver, "cuda")):
                # The fix copies, which is right for a tensor that is on the CPU.
                is_unused = isinstance(self._file.parent(site), syntax.Expr)
                if is_unused or is_new(self._file, receiver) or self._is_on_cpu(receiver):
                    return None
                return site if self._memory.may_be_changed(site) else None
        return self._unsafe_move_by_name(site)

    @cached_property
    def _weights_kept_on_cpu(self) -> syntax.Call | None:
        """Find a `.cpu()` that keeps a copy of a model's weights, such as the best so far.

        With the model on the CPU that is no copy, and training goes on to change it.
        """
        for statement in self._file.nodes:
            for _, value in assignments(statement):
                parts = list(syntax.walk(value))
                calls = [part for part in parts if isinstance(part, syntax.Call)]
                names = {part.attr for part in parts if isinstance(part, syntax.Attribute)}
                names.update(label(call.func) for call in calls)
                if names.isdisjoint(_WEIGHTS) or not names.isdisjoint(_COPYING):
                    continue
                for call in calls:
                    if label(call.func) == "cpu":
                        return call
        return None

    def _unsafe_move_by_name(self, site: syntax.AST) -> syntax.Call | None:
        """Follow a device that is given a name to the moves that use a name like it."""
        names: set[str] = set()
        for child, parent in self._file.steps_up(site):
            names.update(label(target) for target, _ in assignments(parent))
            is_option_default = isinstance(child, syntax.keyword) and child.arg == "default"
            if isinstance(parent, syntax.arguments) or is_option_default:
                names.add("device")
        for move in self._moves_whose_copy_matters:
            for argument in argument_values(move):
                name = label(argument)
                if name in names or ("device" in names and "device" in words(name)):
                    return move
        return None

    @cached_property
    def _moves(self) -> dict[syntax.Call, syntax.expr]:
        """Map each call that may move a tensor to that tensor."""
        moves: dict[syntax.Call, syntax.expr] = {}
        for call in self._file.calls():
            function = call.func
            converts = label(function) in ("as_tensor", "asarray") or (
                len(call.args) == 1 and TENSOR_TYPE.fullmatch(resolve(self._file, function))
            )
            if call.args and converts:
                moves[call] = call.args[0]
            elif isinstance(function, syntax.Attribute) and function.attr in ("to", "type"):
                moves[call] = function.value
        return moves

    @cached_property
    def _moves_whose_copy_matters(self) -> list[syntax.Call]:
        return [move for move in self._moves if self._copy_matters(move)]

    def _copy_matters(self, move: syntax.Call) -> bool:
        """Return whether results would differ if this move returned its tensor uncopied."""
        tensor = self._moves[move]
        if is_new(self._file, tensor) or syntax.argument(move, None, "copy"):
            return False
        is_unused = isinstance(self._file.parent(move), syntax.Expr)
        return not is_unused and self._memory.may_be_changed(move)

    def _is_on_cpu(self, value: syntax.expr | None) -> bool:
        """Return whether the code shows that a value was made on the CPU, and not moved since."""
        while value is not None and "set_default_" not in self._file.text:
            match value:
                case syntax.Name():
                    value = self._last_value(value)
                case syntax.Subscript(inner):
                    value = inner
                case syntax.Call(function, arguments) if name := resolve(self._file, function):
                    if syntax.argument(value, None, "device"):
                        return False
                    if name == "torch.tensor":  # it keeps the device of a tensor
                        return bool(arguments) and isinstance(arguments[0], syntax.List)
                    return bool(_CPU_MAKERS.fullmatch(name))
                case syntax.Call(syntax.Attribute(inner, method)) if method in SHARING:
                    if method in ("cpu", "cuda", "to", "type", "type_as"):
                        return method == "cpu"
                    value = inner
                case _:
                    return False
        return False

    def _last_value(self, name: syntax.Name) -> syntax.expr | None:
        """Return the value that a variable surely has where it is read, or None if in doubt."""
        file = self._file
        bindings = file.bindings_of(name)
        if name.id in self._declared:
            return None
        own_statement = file.enclosing_statement(name)
        for outer in file.ancestors(name):  # a lambda or a comprehension has its own variables
            if outer is own_statement:
                break
            if isinstance(outer, syntax.Lambda) or hasattr(outer, "generators"):
                return None
        for child, parent in file.steps_up(own_statement):
            for statement in reversed(_statements_before(child, parent)):
                if inside := [each for each in bindings if statement in file.ancestors(each)]:
                    is_plain = isinstance(statement, syntax.Assign) and len(inside) == 1
                    return file.assigned_value(inside[0]) if is_plain else None
            # A function runs later, and an earlier round of a loop may have set it further down.
            is_loop = isinstance(parent, (*_LOOPS, syntax.Try, syntax.With))
            is_set_inside = is_loop and any(parent in file.ancestors(each) for each in bindings)
            if is_set_inside or isinstance(parent, syntax.Function):
                break
        return None


def _statements_before(child: syntax.AST, parent: syntax.AST) -> list[syntax.AST]:
    """Return the start of the block that holds `child`."""
    for _, block in syntax.iter_fields(parent):
        if isinstance(block, list) and child in block:
            return block[: block.index(child)]
    return []
