"""Follow a build script's flags to where they are used.

A flag may go only if torch's builder gets the list and supplies its own in that place. A script
that counts on an item's position, or that runs a compiler itself, needs the list as it is.
"""

import ast
from collections.abc import Collection, Iterable, Iterator

from envbuild.source.python.text import CPP_EXTENSION, Script, string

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

_Step = tuple[ast.AST, int]


class _Needed(Exception):
    """The script uses the list in a way that its items may matter to."""


def only_reaches_torch(script: Script, value: ast.expr, depth: int, flags: Collection[str]) -> bool:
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

    def __init__(self, script: Script, origin: ast.expr, flags: Collection[str]) -> None:
        self._script = script
        self._origin = origin
        self._flags = flags

    def after(self, node: ast.AST, depth: int) -> Iterable[_Step]:
        """The expressions that hold the flags next."""
        parents = self._script.parents
        match parent := parents[node]:
            case ast.Expr() | ast.If() | ast.While() | ast.Assert() | ast.UnaryOp():
                return ()
            case ast.IfExp(test) if node is test:
                return ()
            case ast.comprehension(ifs=tests) if node in tests:
                return ()
            case ast.Compare(left, _, others) if not self._names_a_flag([left, *others]):
                return ()
            case ast.IfExp() | ast.BoolOp() | ast.BinOp(op=ast.Add() | ast.BitOr()):
                return [(parent, depth)]
            case ast.BinOp(op=ast.Mod()) if depth != LIST or not isinstance(
                self._origin, ast.Tuple
            ):
                return [(parent, TEXT)]
            case ast.FormattedValue() | ast.JoinedStr():
                return [(parent, TEXT)]
            case ast.Starred() if isinstance(parents[parent], ast.List | ast.Tuple):
                return [(parents[parent], depth)]
            case ast.Dict(keys, values) if node in values:
                return [(parent, depth + (keys[values.index(node)] is not None))]
            case ast.List() | ast.Tuple() | ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return [(parent, depth + 1)]
            case ast.Subscript(value) if node is value and depth > LIST:
                return [(parent, depth - 1)] if isinstance(parent.ctx, ast.Load) else ()
            case ast.Subscript(value) if node is value and depth == TEXT:
                return [(parent, TEXT)]
            case ast.Assign(targets):
                return [step for target in targets for step in self._stored(target, depth)]
            case ast.AnnAssign(target) | ast.AugAssign(target):
                return self._stored(target, depth)
            case ast.For(target) | ast.comprehension(target) if depth > TEXT:
                return self._stored(target, depth - 1)
            case ast.Return():
                return self._returned(parent, depth)
            case ast.Attribute(attr=method) if isinstance(call := parents[parent], ast.Call):
                return self._after_method(call, method, depth)
            case ast.Call():
                return self._passed(parent, node, depth)
            case ast.keyword() if isinstance(call := parents[parent], ast.Call):
                return self._passed(call, parent, depth)
        raise _Needed

    def _names_a_flag(self, operands: Iterable[ast.expr]) -> bool:
        return any(string(operand) in self._flags for operand in operands)

    def _stored(self, target: ast.expr, depth: int) -> Iterator[_Step]:
        if self._script.dotted(target):  # os.environ, or another module's own
            raise _Needed
        match target:
            case ast.Name(name) | ast.Attribute(attr=name):
                yield from self._reads(name, type(target), depth)
            case ast.Subscript(holder):
                yield from self._stored(holder, depth + 1)
            case ast.Tuple(parts) | ast.List(parts) if depth > LIST:
                for part in parts:
                    yield from self._stored(part, depth - 1)
            case _:
                raise _Needed

    def _reads(self, name: str, kind: type[ast.expr], depth: int) -> Iterator[_Step]:
        for node in self._script.nodes:
            match node:
                case ast.Name(read, ast.Load()) | ast.Attribute(_, read, ast.Load()):
                    if read == name and isinstance(node, kind):
                        yield node, depth

    def _returned(self, statement: ast.Return, depth: int) -> Iterator[_Step]:
        owners = self._script.ancestors(statement)
        function = next((each for each in owners if isinstance(each, ast.FunctionDef)), None)
        if function is None or function.decorator_list:
            raise _Needed
        for use, _ in self._reads(function.name, ast.expr, depth):
            call = self._script.parents[use]
            if not (isinstance(call, ast.Call) and call.func is use):
                raise _Needed
            yield call, depth

    def _after_method(self, call: ast.Call, method: str, depth: int) -> Iterable[_Step]:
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

    def _passed(self, call: ast.Call, argument: ast.AST, depth: int) -> Iterable[_Step]:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        keyword = argument.arg if isinstance(argument, ast.keyword) else None
        if parameter := self._parameter(call, argument):
            return self._reads(parameter, ast.Name, depth)
        if name in _ONLY_SHOW or name.endswith("Error"):
            return ()
        if name in _COPIES or (name == "dict" and (keyword or depth > LIST + 1)):
            return [(call, depth + bool(keyword and name == "dict"))]
        if isinstance(call.func, ast.Attribute) and not self._script.dotted(call.func):
            if name in ("join", "format"):
                return [(call, TEXT)]
            if name in _ADDS:
                is_merged = name in ("extend", "update") and not keyword
                return self._stored(call.func.value, depth + (not is_merged))
        if self._builds_with_torch(call, argument):
            # A build command of the script's own may take the flags back from the extension.
            return self._reads(keyword or "", ast.Attribute, depth)
        raise _Needed

    def _parameter(self, call: ast.Call, argument: ast.AST) -> str | None:
        """The parameter that takes this argument, if the function is the script's own."""
        for node in self._script.nodes:
            if isinstance(node, ast.FunctionDef) and node.name == getattr(call.func, "id", None):
                positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
                if isinstance(argument, ast.keyword):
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

    def _builds_with_torch(self, call: ast.Call, argument: ast.AST) -> bool:
        builder = self._script.dotted(call.func)
        if builder == f"{CPP_EXTENSION}.CppExtension" and any("/include" in f for f in self._flags):
            return False  # it adds no CUDA headers of its own
        if builder.startswith(CPP_EXTENSION):
            return True
        is_option = isinstance(argument, ast.keyword) and argument.arg in (*_BUILD_OPTIONS, None)
        # A variable may hold one of torch's builders, and torch's command compiles any extension.
        return is_option and (not builder or "BuildExtension" in self._script.text)
