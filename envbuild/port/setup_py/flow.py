"""Follow a build script's flags to where they are used.

A flag may go only if torch's builder gets the list and supplies its own in that place. A script
that counts on an item's position, or that runs a compiler itself, needs the list as it is.
"""

from collections.abc import Collection, Iterable, Iterator

from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile
from envbuild.source.python.syntax import string
from envbuild.source.python.torch_names import CPP_EXTENSION

# How deep the list lies in a value: TEXT is one flag or all joined, and above LIST are its holders.
TEXT, LIST = -1, 0
_DEEPEST = 4

_BUILD_OPTIONS = frozenset(
    {
        "extra_compile_args",
        "extra_cflags",
        "extra_cuda_cflags",
        "extra_include_paths",
        "include_dirs",
    }
)
_COPIES = frozenset({"list", "tuple", "set", "sorted", "reversed", "copy", "deepcopy"})
_ONLY_SHOW = frozenset({"print", "debug", "info", "warning", "warn", "isinstance", "len", "bool"})
_ADDS = frozenset({"append", "extend", "insert", "update", "setdefault"})

_Step = tuple[syntax.AST, int]


class _Needed(Exception):
    """The script uses the list in a way that its items may matter to."""


def only_reaches_torch(
    script: PythonFile, value: syntax.expr, depth: int, flags: Collection[str]
) -> bool:
    """Whether `flags` can be taken from `value` with no other effect than on torch's builder."""
    flow = _Flow(script, value, flags)
    pending: list[_Step] = [(value, depth)]
    seen = set(pending)
    try:
        while pending:
            steps = set(flow.after(*pending.pop())) - seen
            if any(depth > _DEEPEST for _, depth in steps):
                return False
            seen |= steps
            pending += steps
    except _Needed:
        return False
    return True


class _Flow:
    """Names are told apart by their spelling alone, which errs towards keeping a flag."""

    def __init__(self, script: PythonFile, origin: syntax.expr, flags: Collection[str]) -> None:
        self._script = script
        self._origin = origin
        self._flags = flags

    def after(self, node: syntax.AST, depth: int) -> Iterable[_Step]:
        """The expressions that hold the flags next."""
        parents = self._script.parents
        match parent := parents[node]:
            case syntax.Expr() | syntax.If() | syntax.While() | syntax.Assert() | syntax.UnaryOp():
                return ()
            case syntax.IfExp(test) if node is test:
                return ()
            case syntax.comprehension(ifs=tests) if node in tests:
                return ()
            case syntax.Compare(left, _, others) if not self._names_a_flag([left, *others]):
                return ()
            case syntax.IfExp() | syntax.BoolOp() | syntax.BinOp(op=syntax.Add() | syntax.BitOr()):
                return [(parent, depth)]
            case syntax.BinOp(op=syntax.Mod()) if depth != LIST or not isinstance(
                self._origin, syntax.Tuple
            ):
                return [(parent, TEXT)]
            case syntax.FormattedValue() | syntax.JoinedStr():
                return [(parent, TEXT)]
            case syntax.Starred() if isinstance(parents[parent], syntax.List | syntax.Tuple):
                return [(parents[parent], depth)]
            case syntax.Dict(keys, values) if node in values:
                return [(parent, depth + (keys[values.index(node)] is not None))]
            case (
                syntax.List()
                | syntax.Tuple()
                | syntax.ListComp()
                | syntax.GeneratorExp()
                | syntax.DictComp()
            ):
                return [(parent, depth + 1)]
            case syntax.Subscript(value) if node is value and depth > LIST:
                return [(parent, depth - 1)] if isinstance(parent.ctx, syntax.Load) else ()
            case syntax.Subscript(value) if node is value and depth == TEXT:
                return [(parent, TEXT)]
            case syntax.Assign(targets):
                return [step for target in targets for step in self._stored(target, depth)]
            case syntax.AnnAssign(target) | syntax.AugAssign(target):
                return self._stored(target, depth)
            case syntax.For(target) | syntax.comprehension(target) if depth > TEXT:
                return self._stored(target, depth - 1)
            case syntax.Return():
                return self._returned(parent, depth)
            case syntax.Attribute(attr=method) if isinstance(call := parents[parent], syntax.Call):
                return self._after_method(call, method, depth)
            case syntax.Call():
                return self._passed(parent, node, depth)
            case syntax.keyword() if isinstance(call := parents[parent], syntax.Call):
                return self._passed(call, parent, depth)
        raise _Needed

    def _names_a_flag(self, operands: Iterable[syntax.expr]) -> bool:
        return any(string(operand) in self._flags for operand in operands)

    def _stored(self, target: syntax.expr, depth: int) -> Iterator[_Step]:
        if self._script.qualified_name(target):  # os.environ, or another module's own
            raise _Needed
        match target:
            case syntax.Name(name) | syntax.Attribute(attr=name):
                yield from self._reads(name, type(target), depth)
            case syntax.Subscript(holder):
                yield from self._stored(holder, depth + 1)
            case syntax.Tuple(parts) | syntax.List(parts) if depth > LIST:
                for part in parts:
                    yield from self._stored(part, depth - 1)
            case _:
                raise _Needed

    def _reads(self, name: str, kind: type[syntax.expr], depth: int) -> Iterator[_Step]:
        for node in self._script.nodes:
            match node:
                case syntax.Name(read, syntax.Load()) | syntax.Attribute(_, read, syntax.Load()):
                    if read == name and isinstance(node, kind):
                        yield node, depth

    def _returned(self, statement: syntax.Return, depth: int) -> Iterator[_Step]:
        owners = self._script.ancestors(statement)
        function = next((each for each in owners if isinstance(each, syntax.FunctionDef)), None)
        if function is None or function.decorator_list:
            raise _Needed
        for use, _ in self._reads(function.name, syntax.expr, depth):
            call = self._script.parents[use]
            if not (isinstance(call, syntax.Call) and call.func is use):
                raise _Needed
            yield call, depth

    def _after_method(self, call: syntax.Call, method: str, depth: int) -> Iterable[_Step]:
        if depth == TEXT:
            return [(call, LIST if method == "split" else TEXT)]
        if depth > LIST and method in ("get", "pop", "setdefault"):
            return [(call, depth - 1)]
        if method in ("copy", "values", "items"):
            return [(call, depth + (method == "items"))]
        # With a method that no list has, the name holds something else at that point.
        if method in _ADDS or not hasattr(list, method):
            return ()
        raise _Needed

    def _passed(self, call: syntax.Call, argument: syntax.AST, depth: int) -> Iterable[_Step]:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        keyword = argument.arg if isinstance(argument, syntax.keyword) else None
        if parameter := self._parameter(call, argument):
            return self._reads(parameter, syntax.Name, depth)
        if name in _ONLY_SHOW or name.endswith("Error"):
            return ()
        if name in _COPIES or (name == "dict" and (keyword or depth > LIST + 1)):
            return [(call, depth + bool(keyword and name == "dict"))]
        if isinstance(call.func, syntax.Attribute) and not self._script.qualified_name(call.func):
            if name in ("join", "format"):
                return [(call, TEXT)]
            if name in _ADDS:
                is_merged = name in ("extend", "update") and not keyword
                return self._stored(call.func.value, depth + (not is_merged))
        if self._builds_with_torch(call, argument):
            # A build command of the script's own may take the flags back from the extension.
            return self._reads(keyword or "", syntax.Attribute, depth)
        raise _Needed

    def _parameter(self, call: syntax.Call, argument: syntax.AST) -> str | None:
        """The parameter that takes this argument, if the function is the script's own."""
        for node in self._script.nodes:
            if isinstance(node, syntax.FunctionDef) and node.name == getattr(call.func, "id", None):
                positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
                if isinstance(argument, syntax.keyword):
                    named = [*positional, *(each.arg for each in node.args.kwonlyargs)]
                    return argument.arg if argument.arg in named else None
                return next(
                    (
                        name
                        for given, name in zip(call.args, positional, strict=False)
                        if given is argument
                    ),
                    None,
                )
        return None

    def _builds_with_torch(self, call: syntax.Call, argument: syntax.AST) -> bool:
        builder = self._script.qualified_name(call.func)
        if builder == f"{CPP_EXTENSION}.CppExtension" and any("/include" in f for f in self._flags):
            return False  # it adds no CUDA headers of its own
        if builder.startswith(CPP_EXTENSION):
            return True
        is_option = isinstance(argument, syntax.keyword) and argument.arg in (*_BUILD_OPTIONS, None)
        # A variable may hold one of torch's builders, and torch's command compiles any extension.
        return is_option and (not builder or "BuildExtension" in self._script.text)
