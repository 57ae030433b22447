"""Work out which values of a file may share memory, and which memory is changed in place.

There is one rule: a value may share memory with everything that it is made from, unless it is
known to be computed anew. The order of the lines plays no part, so no path can be overlooked.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.graphs import reachable
from envbuild.port.devices.names import label, resolve
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# Methods and functions of torch and NumPy whose result may share memory with their first argument.
SHARING = frozenset(
    """Parameter Variable as_strided as_tensor asanyarray asarray ascontiguousarray atleast_1d
    atleast_2d atleast_3d bfloat16 bool broadcast_to byte chunk contiguous cpu cuda detach diagonal
    double dropout expand expand_as expand_dims flatten float from_numpy half int long moveaxis
    movedim narrow numpy permute pin_memory ravel real reshape reshape_as select split squeeze
    swapaxes swapdims t tensor_split to transpose type type_as unbind unflatten unfold unsqueeze
    view view_as view_as_complex view_as_real""".split()  # noqa: SIM905
)
# Methods of tensors and arrays, and builtins, whose result is new.
_COMPUTING = frozenset(
    """abs add all any argmax argmin astype bmm clamp clone deepcopy dim div dot eq exp format
    gather item len log matmul max mean min mm mul new new_ones new_tensor new_zeros nonzero norm
    numel pow range repeat round sigmoid size softmax sqrt std str sub sum tolist
    topk""".split()  # noqa: SIM905
)
_LIBRARIES = ("torch", "numpy", "math", "os", "time")
_VIEWS = ("data", "T", "mT", "real", "imag")
_DESCRIPTIONS = ("shape", "device", "dtype", "ndim")
_STORING = ("append", "extend", "insert", "update", "setdefault")
# These end in an underscore, but change no value.
_HARMLESS = ("requires_grad_", "share_memory_", "detach_")
_COMPUTED = (syntax.Compare, syntax.Constant, syntax.JoinedStr, syntax.UnaryOp)
_CONTAINERS = (syntax.List, syntax.ListComp, syntax.Dict, syntax.DictComp, syntax.Tuple)
_CONTAINER_TYPES = ("dict", "list", "OrderedDict", "defaultdict")

# What can hold a tensor: a variable (its first binding), a call, or else a name such as ".weight"
# for every attribute of that name, or "load()" for what every function of that name returns.
Holder = syntax.AST | str


class ChangesByName(NamedTuple):
    """These are the changes in place that cross from one file to another, by functions' names."""

    # The functions that change an argument, and those whose result a caller changes.
    arguments_of: frozenset[str] = frozenset()
    results_of: frozenset[str] = frozenset()


def may_share(function: str, arguments: list[syntax.expr]) -> bool:
    """Return whether the result may share the argument's memory, as torch.Tensor(array) does."""
    return function in SHARING or (function.endswith("Tensor") and len(arguments) == 1)


def argument_values(call: syntax.Call) -> list[syntax.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def assignments(node: syntax.AST) -> list[tuple[syntax.expr, syntax.expr]]:
    """Return the targets that a node binds, each with the value that it is, or is taken from."""
    match node:
        case syntax.Assign([syntax.Tuple(left)], syntax.Tuple(right)) if len(left) == len(right):
            return list(zip(left, right, strict=True))
        case syntax.Assign(targets, value):
            return [(target, value) for target in targets]
        case (
            syntax.AnnAssign(target, _, syntax.expr() as value)
            | syntax.For(target, value)
            | syntax.comprehension(target, value)
            | syntax.NamedExpr(target, value)
            | syntax.withitem(value, syntax.expr() as target)
        ):
            return [(target, value)]
    return []


def declared_names(file: PythonFile) -> set[str]:
    """Return the variables that a function may set from outside their scope."""
    names: set[str] = set()
    for node in file.nodes:
        if isinstance(node, syntax.Global | syntax.Nonlocal):
            names.update(node.names)
    return names


def computes(call: syntax.Call) -> bool:
    """Return whether a method of a tensor or an array, or a builtin, gives a new value."""
    return label(call.func) in _COMPUTING and not syntax.argument(call, None, "copy")


class Memory:
    """This is the graph from each holder in a file to those whose memory it may have."""

    def __init__(self, file: PythonFile, elsewhere: ChangesByName) -> None:
        self._file = file
        self._elsewhere = elsewhere
        self._sources: dict[Holder, set[Holder]] = defaultdict(set)
        self._written: list[syntax.expr] = []
        # Each container, with a value that is put into it.
        self._stored: list[tuple[syntax.expr, syntax.expr]] = []
        self._functions = _functions_by_name(file)
        self._declared = declared_names(file)
        for node in file.nodes:
            self._add(node)
        for container, value in self._stored:
            for holder in self._origins(container):  # every other name of it has the value too
                self._sources[holder].update(self._holders(value))
        self._add_calls_of_layers_in_place()
        results = [f"{name}()" for name in self._functions if name in elsewhere.results_of]
        self._changed: set[Holder] = reachable(results, self._sources)
        for value in self._written:
            self._changed |= self._origins(value)

    def may_be_changed(self, value: syntax.expr) -> bool:
        """Return whether the file may change, in place, any memory that this value may have."""
        return not self._changed.isdisjoint(self._origins(value))

    def changes_for_others(self) -> ChangesByName:
        """Return what this file changes of the values that other files pass to it, or return."""
        arguments_of, results_of = set(), set()
        for node in self._file.nodes:
            if node not in self._changed:
                continue
            if isinstance(node, syntax.Call) and not self._is_of_library(node):
                results_of.add(self._imported_name(node))
            elif isinstance(node, syntax.arg) and self._keeps_its_argument(node):
                arguments_of.add(getattr(self._file.enclosing_function(node), "name", ""))
        return ChangesByName(frozenset(arguments_of - {""}), frozenset(results_of - {""}))

    def _keeps_its_argument(self, parameter: syntax.arg) -> bool:
        """Return whether a parameter is never given another value, as `x` is in most layers."""
        function = self._file.enclosing_function(parameter)
        for binding in self._file.bindings(parameter.arg, function.body[0]) if function else ():
            is_update = isinstance(self._file.parent(binding), syntax.AugAssign)
            if binding is not parameter and not is_update:
                return False
        return True

    def _is_of_library(self, call: syntax.Call) -> bool:
        return resolve(self._file, call.func).partition(".")[0] in _LIBRARIES

    def _imported_name(self, call: syntax.Call) -> str:
        """Return the name that a called function has in its own file, whatever it is here."""
        return resolve(self._file, call.func).rpartition(".")[2] or label(call.func)

    def _origins(self, value: syntax.expr) -> set[Holder]:
        return reachable(self._holders(value), self._sources)

    def _holders(self, value: syntax.AST) -> Iterator[Holder]:
        """Yield the holders whose memory an expression may have."""
        match value:
            case syntax.Name(name):
                if name != "self" and not resolve(self._file, value):
                    yield self._variable(value)
            case syntax.Attribute(inner, name) if name in _VIEWS:
                yield f".{name}"
                yield from self._holders(inner)
            case syntax.Attribute(_, name):
                if name not in _DESCRIPTIONS:
                    yield f".{name}"
            case syntax.Call():
                yield value
            case syntax.Subscript(inner):
                yield from self._holders(inner)
            case syntax.BinOp(left, _, right):
                if self._is_container(left) or self._is_container(right):
                    yield from self._holders(left)
                    yield from self._holders(right)
            case _ if not isinstance(value, _COMPUTED):
                for part in syntax.iter_child_nodes(value):
                    if not isinstance(part, syntax.comprehension):
                        yield from self._holders(part)

    def _variable(self, name: syntax.Name) -> Holder:
        bindings = self._file.bindings_of(name)
        if not bindings or name.id in self._declared:
            return name.id
        is_of_class = isinstance(self._file.scope(bindings[0]), syntax.ClassDef)
        return f".{name.id}" if is_of_class else bindings[0]

    def _add(self, node: syntax.AST) -> None:
        for target, value in assignments(node):
            self._assign(target, value)
        match node:
            case syntax.AugAssign(target, _, value) if self._is_container(target):
                self._stored.append((target, value))
            case syntax.AugAssign(target):
                self._written.append(target)
            case syntax.Return() | syntax.Yield() | syntax.YieldFrom() if node.value:
                name = getattr(self._file.enclosing_function(node), "name", "")
                self._sources[f"{name}()"].update(self._holders(node.value))
            case syntax.FunctionDef(name, decorator_list=[_, *_]):  # it may be a property
                self._sources[f".{name}"].add(f"{name}()")
            case syntax.arg(name):
                if name in self._declared:
                    self._sources[name].add(node)
                if default := self._file.default_of(node):
                    self._sources[node].update(self._holders(default))
            case syntax.Call():
                self._add_result(node)
                self._add_arguments(node)
                self._written += self._changed_by(node)

    def _assign(self, target: syntax.expr, value: syntax.expr) -> None:
        match target:
            case syntax.Tuple(parts) | syntax.List(parts):
                for part in parts:
                    self._assign(part, value)
            case syntax.Subscript(container, key):
                # `batch[key] = batch[key].to(device)` replaces an item, and changes no tensor.
                is_put_back = isinstance(value, syntax.Call) and label(value) in ("to", "cuda")
                is_put_back = is_put_back and _receiver_text(value) == syntax.unparse(target)
                if not (is_put_back or syntax.string(key) or self._is_container(container)):
                    self._written.append(container)
                self._stored.append((container, value))
            case _:
                for holder in self._holders(target):
                    self._sources[holder].update(self._holders(value))

    def _is_container(self, value: syntax.expr) -> bool:
        """Return whether a value is surely a list or a dictionary, and so no tensor."""
        values = []
        for binding in self._file.bindings_of(value):
            if not isinstance(self._file.parent(binding), syntax.AugAssign):
                values.append(self._file.assigned_value(binding))
        return all(
            isinstance(each, _CONTAINERS)
            or (isinstance(each, syntax.Call) and label(each) in _CONTAINER_TYPES)
            for each in values or [value]
        )

    def _add_result(self, call: syntax.Call) -> None:
        """Link a call to all that its result may be made from."""
        name, parts = label(call.func), argument_values(call)
        if self._is_of_library(call):
            if name in ("Sequential", "ModuleList"):
                parts = parts if name == "ModuleList" else parts[:1]
            else:
                parts = parts[:1] if may_share(name, call.args) else []
        elif computes(call) and name not in self._functions:
            parts = []
        elif isinstance(call.func, syntax.Attribute):
            parts = [call.func.value] if name in SHARING else [call.func.value, *parts]
        for part in parts:
            self._sources[call].update(self._holders(part))

    def _add_arguments(self, call: syntax.Call) -> None:
        """Link the parameters of this file's functions to the arguments of a call."""
        name = label(call.func)
        if name in _STORING and isinstance(call.func, syntax.Attribute):
            self._stored += [(call.func.value, value) for value in argument_values(call)]
        if name in ("register_buffer", "setattr") and len(call.args) > 1:
            *_, attribute, value = call.args[: 3 if name == "setattr" else 2]
            self._sources[f".{syntax.string(attribute)}"].update(self._holders(value))
        for function in self._functions_called_by(call):
            if isinstance(function, syntax.Lambda):
                self._sources[call].update(self._holders(function.body))
            else:
                self._sources[call].add(f"{function.name}()")
            for parameter, value in _passed(call, function):
                self._sources[parameter].update(self._holders(value))

    def _functions_called_by(self, call: syntax.Call) -> list[syntax.Function]:
        """Return the functions of the callee's name, or those that its value names."""
        functions = list(self._functions.get(label(call.func), ()))
        for value in self._file.possible_values(call.func):
            if isinstance(value, syntax.Lambda):
                functions.append(value)
            else:  # another name for a function, or an object of a class
                functions += self._functions.get(_maker_name(value), ())
        return functions

    def _changed_by(self, call: syntax.Call) -> list[syntax.expr]:
        """Return the values that a call changes in place."""
        function, name = call.func, label(call.func)
        changed = [keyword.value for keyword in call.keywords if keyword.arg == "out"]
        has_inplace_name = name.endswith("_") and not name.endswith("__") and name not in _HARMLESS
        is_method = isinstance(function, syntax.Attribute) and not resolve(self._file, function)
        if isinstance(function, syntax.Attribute) and is_method and has_inplace_name:
            changed.append(function.value)
        # An optimizer will change a Parameter.
        elif has_inplace_name or _has_inplace_option(call) or name in ("Parameter", "shuffle"):
            changed += call.args[:1]
        is_changed_elsewhere = self._imported_name(call) in self._elsewhere.arguments_of
        if is_changed_elsewhere and name not in self._functions and not self._is_of_library(call):
            changed += argument_values(call)
        return changed

    def _add_calls_of_layers_in_place(self) -> None:
        """Count as changed what is given to a layer such as ReLU(inplace=True), by any name."""
        layers = {call for call in self._file.calls() if _has_inplace_option(call)}
        for call in self._file.calls() if layers else ():
            if not layers.isdisjoint(self._origins(call.func)):
                self._written += call.args[:1]


def _has_inplace_option(call: syntax.Call) -> bool:
    """Return whether a call has `inplace`, by name or as in ReLU(True), and it is not False."""
    position = {"ReLU": 0, "ReLU6": 0, "SiLU": 0, "relu": 1, "LeakyReLU": 1, "ELU": 1, "Dropout": 1}
    option = syntax.argument(call, position.get(label(call.func)), "inplace")
    return option is not None and syntax.unparse(option) != "False"


def _receiver_text(call: syntax.expr) -> str:
    match call:
        case syntax.Call(syntax.Attribute(receiver)):
            return syntax.unparse(receiver)
    return ""


def _maker_name(value: syntax.expr | None) -> str:
    """Return `Net` for Net().to(device), and `step` for step."""
    while isinstance(value, syntax.Call) and isinstance(value.func, syntax.Attribute):
        if value.func.attr not in (*SHARING, "eval", "train"):
            break
        value = value.func.value
    return label(value)


def _functions_by_name(file: PythonFile) -> dict[str, list[syntax.Function]]:
    """Map each name to its functions. A class's name stands for those that no call names."""
    functions: dict[str, list[syntax.Function]] = {}
    for node in file.nodes:
        if isinstance(node, syntax.AnyFunctionDef):
            functions.setdefault(node.name, []).append(node)
            owner = file.scope(node)
            is_implicit = node.name in ("__init__", "__call__", "forward")
            if is_implicit and isinstance(owner, syntax.ClassDef):
                functions.setdefault(owner.name, []).append(node)
    return functions


def _passed(
    call: syntax.Call, function: syntax.Function
) -> Iterator[tuple[syntax.arg, syntax.expr]]:
    """Yield each parameter with each argument that it may get."""
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    rest = [each for each in (signature.vararg, signature.kwarg) if each]
    named = {each.arg: each for each in (*positional, *signature.kwonlyargs)}
    has_star = any(isinstance(value, syntax.Starred) for value in call.args)
    # A method's first parameter is its object, which the call may or may not list.
    shifts = [0, 1] if len(call.args) < len(positional) else [0]
    if positional and positional[0].arg in ("self", "cls", "ctx") and len(shifts) == 2:
        shifts = [1]
    for index, value in enumerate(call.args):
        places = [index + shift for shift in shifts if index + shift < len(positional)]
        for parameter in (positional if has_star else [positional[i] for i in places]) + rest:
            yield parameter, value
    for keyword in call.keywords:
        if keyword.arg in named:
            yield named[keyword.arg], keyword.value
        else:
            for parameter in rest if keyword.arg else [*named.values(), *rest]:
                yield parameter, keyword.value
