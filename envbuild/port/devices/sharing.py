"""Find where it matters that a move to the GPU copies a tensor.

On a CPU, `x.to("cpu")` is `x` itself, so changing one of the two in place would change the other.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from envbuild.port.devices.names import label, resolve, words
from envbuild.port.devices.rules import TENSOR_TYPE
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# Methods and functions of torch whose result may share memory with their first argument.
_SHARING = frozenset(
    """Parameter Variable as_strided as_tensor asarray bool chunk contiguous cpu cuda detach
    diagonal double expand expand_as flatten float from_numpy half int long movedim narrow numpy
    permute pin_memory ravel reshape reshape_as select split squeeze swapaxes t to transpose type
    type_as unbind unsqueeze view view_as""".split()  # noqa: SIM905
)
_SHARING_ATTRIBUTES = ("data", "T", "mT", "real", "imag")
# These end in an underscore, but change no value.
_HARMLESS = ("requires_grad_", "share_memory_", "detach_")
_WEIGHTS = frozenset({"state_dict", "parameters", "named_parameters", "weight"})
_COPYING = frozenset({"clone", "copy", "deepcopy", "item", "tolist"})
_ALWAYS_NEW = (syntax.BinOp, syntax.Compare, syntax.Constant, syntax.List, syntax.ListComp)
_LOOPS = (syntax.For, syntax.AsyncFor, syntax.While)


def is_new(file: PythonFile, value: syntax.expr) -> bool:
    """Return whether nothing else can share memory with this value."""
    while isinstance(value, syntax.Call):
        name = label(value.func)
        if resolve(file, value.func).startswith("torch."):
            if not (_may_share(name, value.args) and value.args):
                return True
            value = value.args[0]
        elif isinstance(value.func, syntax.Attribute) and name in (*_SHARING, "eval", "train"):
            value = value.func.value
        else:
            is_class = name[:1].isupper() and name not in _SHARING and not name.endswith("Tensor")
            return is_class or name == "clone"
    return isinstance(value, _ALWAYS_NEW)


def _may_share(function: str, arguments: list[syntax.expr]) -> bool:
    """Return whether the result may share the argument's memory, as torch.Tensor(array) does."""
    return function in _SHARING or (function.endswith("Tensor") and len(arguments) == 1)


def _owners(value: syntax.AST) -> Iterator[str]:
    """Yield the variables whose memory `value` may share, as in x, self.x or batch['x']."""
    match value:
        case syntax.Name(name):
            yield name
        case syntax.Attribute(inner, attribute) if attribute in _SHARING_ATTRIBUTES:
            yield from _owners(inner)
        case syntax.Attribute() | syntax.Subscript(slice=syntax.Constant(str())):
            yield syntax.unparse(value)
        case syntax.Subscript(inner) | syntax.Starred(inner):
            yield from _owners(inner)
        case syntax.Call(function, arguments) if _may_share(label(function), arguments):
            if isinstance(function, syntax.Attribute):
                yield from _owners(function.value)
            if arguments:
                yield from _owners(arguments[0])
        case syntax.IfExp(_, body, orelse):
            yield from _owners(body)
            yield from _owners(orelse)
        case syntax.ListComp(item) | syntax.GeneratorExp(item):
            yield from _owners(item)
        case syntax.Tuple(items) | syntax.List(items):
            for item in items:
                yield from _owners(item)


def _shares(value: syntax.AST, variables: set[str]) -> bool:
    """Return whether `value` may share memory with one of these variables."""
    return not variables.isdisjoint(_owners(value))


def _assignments(node: syntax.AST) -> list[tuple[syntax.expr, syntax.expr]]:
    """Return the targets that a statement binds, each with its value."""
    match node:
        case syntax.Assign([syntax.Tuple(left)], syntax.Tuple(right)) if len(left) == len(right):
            return list(zip(left, right, strict=True))
        case syntax.Assign(targets, value):
            return [(target, value) for target in targets]
        case syntax.AnnAssign(target, _, syntax.expr() as value) | syntax.For(target, value):
            return [(target, value)]
    return []


def _is_element(target: syntax.expr) -> bool:
    """Return whether `target` is like x[0], and not a variable or a dictionary's entry."""
    return isinstance(target, syntax.Subscript) and syntax.string(target.slice) is None


def _argument_values(call: syntax.Call) -> list[syntax.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


class Sharing:
    """This follows tensors through one file, to see which are changed in place after a move."""

    def __init__(self, file: PythonFile) -> None:
        self._file = file
        # This file's functions that change a parameter in place.
        self._changing_functions: set[str] = set()
        for node in file.nodes:
            if isinstance(node, syntax.FunctionDef):
                shared = {parameter.arg for parameter in node.args.args} - {"self"}
                if self._block_changes(node.body, shared, surely_runs=True):
                    self._changing_functions.add(node.name)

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
                # The fix copies, which is wrong only for a tensor that is on the GPU already.
                is_on_gpu = self._was_moved(receiver, site)
                return site if is_on_gpu and self._is_changed_after(site, receiver) else None
        return self._unsafe_move_by_name(site)

    @cached_property
    def _weights_kept_on_cpu(self) -> syntax.Call | None:
        """Find a `.cpu()` that keeps a copy of a model's weights, such as the best so far.

        With the model on the CPU that is no copy, and training goes on to change it.
        """
        for statement in self._file.nodes:
            for _, value in _assignments(statement):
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
            names.update(label(target) for target, _ in _assignments(parent))
            is_option_default = isinstance(child, syntax.keyword) and child.arg == "default"
            if isinstance(parent, syntax.arguments) or is_option_default:
                names.add("device")
        for move in self._moves_whose_copy_matters:
            for argument in _argument_values(move):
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
        return self._is_changed_after(move, tensor)

    @cached_property
    def _assignments_last_first(self) -> list[tuple[list[str], syntax.expr]]:
        """List the variables that each assignment sets, with its value, from the file's end."""
        assignments = []
        for node in reversed(self._file.nodes):
            for target, value in _assignments(node):
                assignments.append((list(_owners(target)), value))
        return assignments

    def _was_moved(self, value: syntax.expr, site: syntax.Call) -> bool:
        """Return whether `value` is, or was earlier assigned, something put on a device."""
        owners, sources = set(_owners(value)), [value]
        site_start, _ = self._file.span(site)
        for variables, source in self._assignments_last_first:
            if not owners.isdisjoint(variables) and self._file.span(source)[1] <= site_start:
                owners.update(_owners(source))
                sources.append(source)
        return any(_chooses_device(source) for source in sources)

    def _is_changed_after(self, move: syntax.Call, tensor: syntax.expr) -> bool:
        """Return whether a tensor or its moved self is changed in place by what runs next."""
        file = self._file
        statement = file.enclosing_statement(move)
        shared = set(_owners(tensor))
        if not shared:  # the result of an unknown call, which is followed under its new name
            for target, value in _assignments(statement):
                if value is move:
                    shared.update(_owners(target))
        if self._changes(statement, shared, surely_runs=True):
            return True
        for child, parent in file.steps_up(statement):
            if self._block_changes(_what_runs_after(child, parent), shared, surely_runs=True):
                return True
            if parent is file.scope(move):
                break
        # Any other method may change an attribute.
        attributes = {name for name in shared if name.startswith("self.")}
        return bool(attributes) and self._changes(file.tree, attributes, surely_runs=False)

    def _block_changes(
        self, block: Sequence[syntax.AST], shared: set[str], *, surely_runs: bool
    ) -> bool:
        return any(self._changes(step, shared, surely_runs=surely_runs) for step in block)

    def _changes(self, node: syntax.AST, shared: set[str], *, surely_runs: bool) -> bool:
        """Return whether a statement changes one of the variables in `shared` in place.

        This also updates `shared`: a variable joins when it is assigned shared memory, and leaves
        when a statement that surely runs assigns it something else.
        """
        inner_steps = []
        for child in syntax.iter_child_nodes(node):
            if isinstance(child, syntax.stmt | syntax.ExceptHandler | syntax.match_case):
                inner_steps.append(child)
            elif self._has_call_that_changes(child, shared):
                return True
        if isinstance(node, syntax.AugAssign) and _shares(node.target, shared):
            return True
        for target, value in _assignments(node):
            is_shared = _shares(value, shared)
            if _is_element(target):
                # `batch[key] = batch[key].to(device)` replaces an item, and changes no tensor.
                is_put_back = is_shared and value in self._moves
                if _shares(target, shared) and not is_put_back:
                    return True
            elif is_shared:
                shared.update(_owners(target))
            elif surely_runs:
                shared.difference_update(_owners(target))
        body_surely_runs = surely_runs and isinstance(node, (*_LOOPS, syntax.With))
        return self._block_changes(inner_steps, shared, surely_runs=body_surely_runs)

    def _has_call_that_changes(self, node: syntax.AST, shared: set[str]) -> bool:
        for part in syntax.walk(node):
            if not isinstance(part, syntax.Call):
                continue
            if any(_shares(value, shared) for value in self._changed_by(part)):
                return True
        return False

    def _changed_by(self, call: syntax.Call) -> list[syntax.expr]:
        """Return the values that a call changes in place."""
        function, name = call.func, label(call.func)
        changed = [keyword.value for keyword in call.keywords if keyword.arg == "out"]
        if name == "Parameter":  # an optimizer will change it
            changed += call.args[:1]
        # As in F.relu(x, inplace=True) and nn.ReLU(inplace=True)(x).
        keywords = [*call.keywords, *getattr(function, "keywords", ())]
        has_inplace_option = any(keyword.arg == "inplace" for keyword in keywords)
        has_inplace_name = name.endswith("_") and not name.endswith("__") and name not in _HARMLESS
        if has_inplace_option or has_inplace_name:
            if isinstance(function, syntax.Attribute) and not resolve(self._file, function):
                changed.append(function.value)  # a method changes its own tensor
            else:
                changed += call.args[:1]
        if name in self._changing_functions:
            changed += _argument_values(call)
        return changed


def _chooses_device(value: syntax.expr) -> bool:
    """Return whether an expression holds `.cuda`, `.to` or `device=`."""
    for node in syntax.walk(value):
        match node:
            case syntax.Attribute(attr="cuda" | "to") | syntax.keyword("device"):
                return True
            case syntax.arg("device"):
                return True
    return False


def _what_runs_after(child: syntax.AST, parent: syntax.AST) -> list[syntax.AST]:
    """Return the rest of the block that holds `child`, and then `parent` again if it is a loop."""
    for _, block in syntax.iter_fields(parent):
        if isinstance(block, list) and child in block:
            rest: list[syntax.AST] = block[block.index(child) + 1 :]
            return [*rest, parent] if isinstance(parent, _LOOPS) else rest
    return []
