"""Tell whether code runs only after its author has checked for a GPU."""

import re
from functools import cached_property

from envbuild.port.devices.names import assigned_values, label, resolve, words
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# The functions that ask torch whether there is a GPU.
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
_PRIVATE_NAME = re.compile(r"_[^_]")
_EXITS = frozenset({"exit", "_exit", "quit", "skip", "skipTest"})
_ERRORS_WITHOUT_GPU = frozenset({"BaseException", "Exception", "RuntimeError", "AssertionError"})
_NEGATED_COMPARISONS = (syntax.NotEq, syntax.NotIn, syntax.IsNot, syntax.Lt, syntax.LtE)
# A longer `try` is there to log any failure, not to fall back to the CPU.
_LONGEST_PROBING_TRY = 3
# How many assignments are followed, as from `use_gpu = has_cuda` to `has_cuda = ...`.
_LONGEST_FLAG_CHAIN = 3

_Definition = syntax.FunctionDef | syntax.AsyncFunctionDef | syntax.ClassDef


class GpuGuards:
    """This finds the checks for a GPU in one file, and the code that they protect."""

    def __init__(self, file: PythonFile) -> None:
        self._file = file
        self._gpu_only_definitions: dict[syntax.AST, bool] = {}
        self._after_exit: dict[syntax.AST, set[syntax.AST]] = {}

    def protect(self, node: syntax.AST) -> bool:
        """Return whether some check keeps `node` from running without a GPU."""
        return any(
            self._guards_child(parent, child) or child in self._statements_after_exit(parent)
            for child, parent in self._file.steps_up(node)
        )

    def is_probe(self, node: syntax.AST) -> bool:
        """Return whether `node` is a call that asks torch whether there is a GPU."""
        return isinstance(node, syntax.Call) and resolve(self._file, node.func) in _PROBES

    def _guards_child(self, parent: syntax.AST, child: syntax.AST) -> bool:
        """Return whether `parent` itself runs `child` only with a GPU, or copes if it fails."""
        match parent:
            case syntax.If(test, body) | syntax.While(test, body) if child is not test:
                return self._implies_gpu(test, child in body)
            case syntax.IfExp(test, body, orelse) if child is not test:
                other_branch = orelse if child is body else body
                return self._implies_gpu(test, child is body) or names_cpu(other_branch)
            case syntax.BoolOp(operator, operands):
                earlier = operands[: operands.index(child)]  # type: ignore[arg-type]
                outcome = isinstance(operator, syntax.And)
                return any(self._implies_gpu(test, outcome) for test in earlier)
            case syntax.ListComp() | syntax.SetComp() | syntax.DictComp() | syntax.GeneratorExp():
                for loop in parent.generators:
                    if any(self._implies_gpu(test, True) for test in loop.ifs):
                        return True
            case syntax.For(target, syntax.Call(args=[*_, count]) as iterable):
                # As in `for gpu in range(torch.cuda.device_count())`.
                is_in_body = child is not target and child is not iterable
                return is_in_body and label(iterable) == "range" and self.is_probe(count)
            case syntax.match_case(pattern=syntax.MatchValue(value)):
                return _names_gpu(value)
            case syntax.Try(body, handlers) if len(body) <= _LONGEST_PROBING_TRY and child in body:
                return any(_recovers(handler) for handler in handlers)
            case syntax.FunctionDef() | syntax.AsyncFunctionDef() | syntax.ClassDef():
                if any(self._skips_without_gpu(decorator) for decorator in parent.decorator_list):
                    return True
                return self._file.scope(child) is parent and self._is_only_for_gpus(parent)
        return False

    def _is_only_for_gpus(self, definition: _Definition) -> bool:
        """Return whether a whole function or class is meant only for a GPU."""
        known = self._gpu_only_definitions
        if definition not in known:
            known[definition] = False  # ends the recursion for a function that calls itself
            if isinstance(definition, syntax.ClassDef):
                known[definition] = self._insists_on_gpu(definition)
            else:
                uses = self._uses_of_private_names.get(definition.name, ())
                all_uses_guarded = bool(uses) and all(self.protect(use) for use in uses)
                known[definition] = all_uses_guarded or definition.name in ("cuda", "pin_memory")
        return known[definition]

    def _insists_on_gpu(self, definition: syntax.ClassDef) -> bool:
        """Return whether a class's `__init__` gives up without a GPU."""
        for method in definition.body:
            if not isinstance(method, syntax.FunctionDef) or method.name != "__init__":
                continue
            if any(self._leaves_without_gpu(statement) for statement in method.body):
                return True
        return False

    @cached_property
    def _uses_of_private_names(self) -> dict[str, list[syntax.AST]]:
        """Map private names to their uses. Only for these can all callers be seen in one file."""
        uses: dict[str, list[syntax.AST]] = {}
        for node in self._file.nodes:
            name = syntax.last_name(node)
            if _PRIVATE_NAME.match(name):
                uses.setdefault(name, []).append(node)
        return uses

    def _skips_without_gpu(self, mark: syntax.expr) -> bool:
        """Return whether a decorator or pytest mark, such as `@requires_cuda`, demands a GPU."""
        name = label(mark).lower()
        if isinstance(mark, syntax.Call) and mark.args and name in ("skipif", "skipunless"):
            return self._implies_gpu(mark.args[0], name == "skipunless")
        name_words = set(words(label(mark)))
        skips_on_gpu = "skip" in name_words and name_words.isdisjoint(_NEGATIONS)
        return _has_gpu_word(name_words) and not skips_on_gpu

    def _statements_after_exit(self, parent: syntax.AST) -> set[syntax.AST]:
        """Return the statements of `parent` that follow one which leaves if there is no GPU."""
        if parent in self._after_exit:
            return self._after_exit[parent]
        guarded = self._after_exit[parent] = set()
        for field in ("body", "orelse", "finalbody"):
            block = getattr(parent, field, None)
            if not isinstance(block, list):
                continue
            for index, statement in enumerate(block):
                if self._leaves_without_gpu(statement):
                    guarded.update(block[index + 1 :])
                    break
        return guarded

    def _leaves_without_gpu(self, statement: syntax.stmt) -> bool:
        """Return whether the code after `statement` is reached only with a GPU."""
        match statement:
            case syntax.Assert(test):
                return self._implies_gpu(test, True)
            case syntax.If(test, body, orelse):
                if _ends_by_leaving(body) and self._implies_gpu(test, False):
                    return True
                return _ends_by_leaving(orelse) and self._implies_gpu(test, True)
            case syntax.Assign([syntax.Name("pytestmark")], value):
                marks = value.elts if isinstance(value, syntax.List | syntax.Tuple) else [value]
                return any(self._skips_without_gpu(mark) for mark in marks)
        return False

    def _implies_gpu(self, test: syntax.expr, outcome: bool, depth: int = 0) -> bool:
        """Return whether `test` coming out as `outcome` means a GPU is there, or was asked for."""
        match test:
            case syntax.UnaryOp(syntax.Not(), operand):
                return self._implies_gpu(operand, not outcome, depth)
            case syntax.BoolOp(operator, operands):
                implied = (self._implies_gpu(operand, outcome, depth) for operand in operands)
                # A true `and`, or a false `or`, tells the outcome of every operand.
                all_are_known = isinstance(operator, syntax.And) == outcome
                return any(implied) if all_are_known else all(implied)
            case syntax.NamedExpr(value=inner):
                return self._implies_gpu(inner, outcome, depth)
            case syntax.Call(syntax.Name("bool" | "len" | "int"), [inner]):
                return self._implies_gpu(inner, outcome, depth)
            case syntax.IfExp(inner, syntax.Constant(yes), syntax.Constant(no)) if yes and not no:
                return self._implies_gpu(inner, outcome, depth)
            case syntax.Compare(ops=[_]):
                return self._comparison_implies_gpu(test, outcome, depth)
            case syntax.Call(syntax.Attribute(attr="startswith"), [prefix]):
                return _names_gpu(prefix) if outcome else names_cpu(prefix)
            case syntax.Call(syntax.Name("isinstance"), [value, syntax.Name("int")]):
                return outcome and label(value) == "device"  # a number asks for that GPU
            case syntax.Call(syntax.Name("isinstance"), [_, kind]):
                return outcome and resolve(self._file, kind).startswith("torch.cuda.")
        if self.is_probe(test) or resolve(self._file, test) in _BUILD_FLAGS:
            return outcome
        return self._flag_implies_gpu(test, outcome, depth)

    def _comparison_implies_gpu(self, test: syntax.Compare, outcome: bool, depth: int) -> bool:
        """Judge a single comparison, such as `device != "cpu"` or `num_gpus > 0`."""
        left, operator, right = test.left, test.ops[0], test.comparators[0]
        # Whether the left side is equal to, in, or greater than the right side.
        holds = outcome != isinstance(operator, _NEGATED_COMPARISONS)
        if names_cpu(left) or names_cpu(right):
            return not holds
        if _names_gpu(left) or _names_gpu(right):
            return holds
        if isinstance(operator, syntax.Gt | syntax.GtE | syntax.Lt | syntax.LtE):
            if isinstance(left, syntax.Constant):
                left, holds = right, not holds
            return holds and self._implies_gpu(left, True, depth)
        if isinstance(right, syntax.Constant | syntax.UnaryOp | syntax.List):
            # None, 0, -1 and [] all stand for no GPU.
            return self._implies_gpu(left, holds == _is_true_literal(right), depth)
        return False

    def _flag_implies_gpu(self, flag: syntax.expr, outcome: bool, depth: int) -> bool:
        """Judge a variable by what it is assigned, or else by its name, such as `args.no_cuda`."""
        if resolve(self._file, flag).startswith("torch."):
            return False  # such as torch.cuda.is_available without its call: always true
        values = assigned_values(self._file, flag)
        is_always_true = bool(values) and all(_is_true_literal(value) for value in values)
        if isinstance(flag, syntax.Name) and is_always_true:
            return False
        if depth < _LONGEST_FLAG_CHAIN:
            for value in values:
                if value is not None and self._implies_gpu(value, outcome, depth + 1):
                    return True
        name_words = set(words(label(flag)))
        is_negated = not name_words.isdisjoint(_NEGATIONS)
        if _has_gpu_word(name_words) or name_words & {"nocuda", "nogpu"}:
            return outcome != is_negated
        return "cpu" in name_words and outcome == is_negated


def _has_gpu_word(name_words: set[str]) -> bool:
    return any(_GPU_WORD.fullmatch(word) for word in name_words)


def _is_true_literal(value: syntax.expr | None) -> bool:
    return isinstance(value, syntax.Constant) and bool(value.value)


def _device_strings(node: syntax.expr) -> list[str]:
    """Return the strings in "cpu", in torch.device("cpu"), or in a collection of those."""
    strings = []
    match node:
        case syntax.Constant(str(text)):
            strings.append(text)
        case syntax.Call(args=[first, *_]) if label(node) == "device":
            strings += _device_strings(first)
        case syntax.List(items) | syntax.Tuple(items) | syntax.Set(items):
            for item in items:
                strings += _device_strings(item)
    return strings


def names_cpu(node: syntax.expr) -> bool:
    """Return whether a value spells out the CPU as a device."""
    return any(text.lower() == "cpu" for text in _device_strings(node))


def _names_gpu(node: syntax.expr) -> bool:
    return any(_GPU_VALUE.fullmatch(text) for text in _device_strings(node))


def _ends_by_leaving(block: list[syntax.stmt]) -> bool:
    """Return whether a block's last statement keeps the code after the block from running."""
    match block[-1:]:
        case [syntax.Return() | syntax.Raise() | syntax.Continue() | syntax.Break()]:
            return True
        case [syntax.Expr(syntax.Call(function))]:
            return label(function) in _EXITS or syntax.unparse(function) == "parser.error"
    return False


def _recovers(handler: syntax.ExceptHandler) -> bool:
    """Return whether a handler catches the error of a missing GPU, and carries on."""
    kinds = handler.type.elts if isinstance(handler.type, syntax.Tuple) else [handler.type]
    catches = any(kind is None or label(kind) in _ERRORS_WITHOUT_GPU for kind in kinds)
    return catches and not isinstance(handler.body[-1], syntax.Raise)
