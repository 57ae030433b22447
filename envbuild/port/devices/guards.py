"""Tell whether code runs only after its author has checked for a GPU."""

import ast
import re
from collections import defaultdict
from functools import cached_property

from envbuild.source.python.tree import Tree, label, words

_PROBES = frozenset(
    {
        *("torch.cuda.is_available", "torch.cuda.device_count", "torch.cuda.is_initialized"),
        *("torch.backends.cuda.is_built", "torch.accelerator.is_available"),
    }
)
_BUILD_FLAGS = frozenset({"torch.version.cuda", "torch.has_cuda"})
_GPU_WORD = re.compile(r"(n|num|use|is|has)?(cuda|gpus?)(ids?)?")
_NEGATIONS = frozenset({"no", "not", "disable", "disabled", "without", "nocuda", "nogpu"})
_GPU_VALUE = re.compile(r"(cuda|gpu|nccl)(:\d*)?", re.IGNORECASE)
_PRIVATE = re.compile(r"_[^_]")
_EXITS = frozenset({"exit", "_exit", "quit", "skip", "skipTest"})
_CAUGHT = frozenset({"BaseException", "Exception", "RuntimeError", "AssertionError"})
# A longer `try` is there to log any failure, not to fall back to the CPU.
_LONGEST_PROBING_TRY = 3
_DEEPEST_FLAG = 3


class GpuGuards:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._owners: dict[ast.AST, bool] = {}
        self._after_exit: dict[ast.AST, set[ast.AST]] = {}

    def protect(self, node: ast.AST) -> bool:
        return any(
            self._chooses(child, parent) or child in self._statements_after_exit(parent)
            for child, parent in self._tree.steps_up(node)
        )

    def _chooses(self, child: ast.AST, parent: ast.AST) -> bool:
        match parent:
            case ast.If(test, body) | ast.While(test, body) if child is not test:
                return self.implies_gpu(test, child in body)
            case ast.IfExp(test, body, orelse) if child is not test:
                other = orelse if child is body else body
                return self.implies_gpu(test, child is body) or names_cpu(other)
            case ast.BoolOp(op, values):
                earlier = values[: values.index(child)]  # type: ignore[arg-type]
                return any(self.implies_gpu(test, isinstance(op, ast.And)) for test in earlier)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                tests = (test for loop in parent.generators for test in loop.ifs)
                return any(self.implies_gpu(test, True) for test in tests)
            case ast.For(target, loop) if child is not target and child is not loop:
                counts = (
                    loop.args[-1:] if label(loop) == "range" and isinstance(loop, ast.Call) else []
                )
                return any(self.is_probe(count) for count in counts)
            case ast.match_case(pattern=ast.MatchValue(value)):
                return _names_gpu(value)
            case ast.Try(body, handlers) if len(body) <= _LONGEST_PROBING_TRY and child in body:
                return any(map(_recovers, handlers))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                if any(map(self._skips_without_gpu, parent.decorator_list)):
                    return True
                return self._tree.scope(child) is parent and self._is_for_gpus(parent)
        return False

    def _is_for_gpus(self, owner: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
        """A `cuda` method, a class that insists on a GPU, or a helper that guarded code calls."""
        if owner not in self._owners:
            self._owners[owner] = False  # for a helper that calls itself
            if isinstance(owner, ast.ClassDef):
                methods = (each for each in owner.body if isinstance(each, ast.FunctionDef))
                checks = (line for each in methods if each.name == "__init__" for line in each.body)
                self._owners[owner] = any(map(self._leaves_without_gpu, checks))
            else:
                uses = self._uses_of_helpers.get(owner.name, ())
                guarded = bool(uses) and all(map(self.protect, uses))
                self._owners[owner] = guarded or owner.name in ("cuda", "pin_memory")
        return self._owners[owner]

    @cached_property
    def _uses_of_helpers(self) -> dict[str, list[ast.AST]]:
        """Only for a private function can all the callers be seen in this file."""
        uses: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self._tree.nodes:
            if isinstance(node, ast.Name | ast.Attribute) and _PRIVATE.match(label(node)):
                uses[label(node)].append(node)
        return dict(uses)

    def _skips_without_gpu(self, mark: ast.expr) -> bool:
        name = label(mark).lower()
        if isinstance(mark, ast.Call) and mark.args and name in ("skipif", "skipunless"):
            return self.implies_gpu(mark.args[0], name == "skipunless")
        parts = set(words(label(mark)))
        skips_on_gpu = "skip" in parts and not parts & _NEGATIONS
        return any(map(_GPU_WORD.fullmatch, parts)) and not skips_on_gpu

    def _statements_after_exit(self, parent: ast.AST) -> set[ast.AST]:
        if parent not in self._after_exit:
            guarded = self._after_exit[parent] = set()
            for field in ("body", "orelse", "finalbody"):
                block = getattr(parent, field, None)
                for index, statement in enumerate(block if isinstance(block, list) else ()):
                    if self._leaves_without_gpu(statement):
                        guarded.update(block[index + 1 :])  # type: ignore[index]
                        break
        return self._after_exit[parent]

    def _leaves_without_gpu(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Assert(test):
                return self.implies_gpu(test, True)
            case ast.If(test, body, orelse):
                return (_leaves(body) and self.implies_gpu(test, False)) or (
                    _leaves(orelse) and self.implies_gpu(test, True)
                )
            case ast.Assign([ast.Name("pytestmark")], marks):
                each = marks.elts if isinstance(marks, ast.List | ast.Tuple) else [marks]
                return any(map(self._skips_without_gpu, each))
        return False

    def is_probe(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and self._tree.qualified(node.func) in _PROBES

    def implies_gpu(self, test: ast.expr, outcome: bool, depth: int = 0) -> bool:
        """Whether `test` coming out as `outcome` means that a GPU is there, or was asked for."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self.implies_gpu(operand, not outcome, depth)
            case ast.BoolOp(op, values):
                each = (self.implies_gpu(value, outcome, depth) for value in values)
                return any(each) if isinstance(op, ast.And) == outcome else all(each)
            case ast.NamedExpr(value=inner) | ast.Call(ast.Name("bool" | "len" | "int"), [inner]):
                return self.implies_gpu(inner, outcome, depth)
            case ast.IfExp(inner, ast.Constant(chosen), ast.Constant(other)) if (
                chosen and not other
            ):
                return self.implies_gpu(inner, outcome, depth)
            case ast.Compare(left, [op], [right]):
                return self._compares(left, op, right, outcome, depth)
            case ast.Call(ast.Attribute(attr="startswith"), [prefix]):
                return _names_gpu(prefix) if outcome else names_cpu(prefix)
            case ast.Call(ast.Name("isinstance"), [value, ast.Name("int")]):
                return outcome and label(value) == "device"  # a number asks for that GPU
            case ast.Call(ast.Name("isinstance"), [_, kind]):
                return outcome and self._tree.qualified(kind).startswith("torch.cuda.")
        if self.is_probe(test) or self._tree.qualified(test) in _BUILD_FLAGS:
            return outcome
        return self._is_flag(test, outcome, depth)

    def _compares(
        self, left: ast.expr, op: ast.cmpop, right: ast.expr, outcome: bool, depth: int
    ) -> bool:
        holds = outcome != isinstance(op, ast.NotEq | ast.NotIn | ast.IsNot | ast.Lt | ast.LtE)
        if names_cpu(left) or names_cpu(right):
            return not holds
        if _names_gpu(left) or _names_gpu(right):
            return holds
        if isinstance(op, ast.Gt | ast.GtE | ast.Lt | ast.LtE):
            if isinstance(left, ast.Constant):
                left, holds = right, not holds
            return holds and self.implies_gpu(left, True, depth)
        if isinstance(right, ast.Constant | ast.UnaryOp | ast.List):
            means_some = isinstance(right, ast.Constant) and bool(right.value)
            return self.implies_gpu(left, holds == means_some, depth)
        return False

    def _is_flag(self, test: ast.expr, outcome: bool, depth: int) -> bool:
        if self._tree.qualified(test).startswith("torch."):
            return False  # such as torch.cuda.is_available without its call: always true
        values = self._tree.values(test)
        if isinstance(test, ast.Name) and values and all(map(_is_fixed_true, values)):
            return False
        known = filter(None, values) if depth < _DEEPEST_FLAG else ()
        if any(self.implies_gpu(value, outcome, depth + 1) for value in known):
            return True
        parts = set(words(label(test)))
        negated = bool(parts & _NEGATIONS)
        if any(map(_GPU_WORD.fullmatch, parts)) or parts & {"nocuda", "nogpu"}:
            return outcome != negated
        return "cpu" in parts and outcome == negated


def _is_fixed_true(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Constant) and bool(value.value)


def _device_texts(node: ast.expr) -> list[str]:
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.Call(args=[first, *_]) if label(node) == "device":
            return _device_texts(first)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [text for item in items for text in _device_texts(item)]
    return []


def names_cpu(node: ast.expr) -> bool:
    return any(text.lower() == "cpu" for text in _device_texts(node))


def _names_gpu(node: ast.expr) -> bool:
    return any(map(_GPU_VALUE.fullmatch, _device_texts(node)))


def _leaves(block: list[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.Return() | ast.Raise() | ast.Continue() | ast.Break()]:
            return True
        case [ast.Expr(ast.Call(function))]:
            return label(function) in _EXITS or ast.unparse(function) == "parser.error"
    return False


def _recovers(handler: ast.ExceptHandler) -> bool:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    catches = any(kind is None or label(kind) in _CAUGHT for kind in kinds)
    return catches and not isinstance(handler.body[-1], ast.Raise)
