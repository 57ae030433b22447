"""Whether code already expects that a name may be missing."""

import ast
import re
from collections.abc import Collection
from functools import cached_property

from envbuild.source.python.text import Script, string

# Not any "version": data sets and models have versions too.
_ASKS_VERSION = re.compile(
    r"__version__|version_info|python_version|sys\.version|metadata\.version|\bhasattr\(|\bPY[23]"
    r"|(?i:(?:torch|vision|numpy|np|py|python|scipy|pil|pillow|yaml|timm)_?(?:ver|major|minor))"
)
_CATCH_ALL = frozenset({"Exception", "BaseException"})
_IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError"})
_ALTERNATIVES = (ast.Assign, ast.Return, ast.Import, ast.ImportFrom)


class MissingNameGuards:
    def __init__(self, script: Script, uses: Collection[ast.AST]) -> None:
        """`uses`: every node of the script that some release breaks."""
        self._script = script
        self._uses = uses

    def cover(self, node: ast.AST) -> bool:
        inner = node
        is_deferred = False
        for outer in self._script.ancestors(node):
            match outer:
                case ast.If(test) | ast.IfExp(test) if inner is not test:
                    if self._asks_version(test):
                        return True
                case ast.BoolOp(values=values):
                    before = values[: [id(each) for each in values].index(id(inner))]
                    if any(map(self._asks_version, before)):
                        return True
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                    is_deferred = True  # it runs after any `try` around it has ended
                case ast.Try() if not is_deferred:
                    if inner in outer.body and self._is_caught(node, outer):
                        return True
                    if isinstance(inner, ast.ExceptHandler) and self._is_fallback(node, outer):
                        return True
            inner = outer
        return False

    def _asks_version(self, test: ast.expr) -> bool:
        names = (node.id for node in ast.walk(test) if isinstance(node, ast.Name))
        is_asked = _ASKS_VERSION.search(self._script.source(test))
        return bool(is_asked) or not self._versions.isdisjoint(names)

    @cached_property
    def _versions(self) -> set[str]:
        """The variables that hold a version, or the answer to a question about one."""
        return {
            name.id
            for node in self._script.nodes
            if isinstance(node, ast.Assign)
            and not isinstance(node.value, ast.Dict | ast.JoinedStr)
            and string(node.value) is None
            and _ASKS_VERSION.search(self._script.source(node.value))
            for target in node.targets
            for name in (target.elts if isinstance(target, ast.Tuple) else [target])
            if isinstance(name, ast.Name)
        }

    def _is_caught(self, node: ast.AST, attempt: ast.Try) -> bool:
        for handler in attempt.handlers:
            caught = _caught(handler)
            if isinstance(handler.body[-1], ast.Raise):
                continue
            if caught & _errors(node):
                return True
            # Catching everything around ordinary work hides the fault, and does not mend it.
            offers_another_way = len(attempt.body) == 1 and isinstance(
                handler.body[0], _ALTERNATIVES
            )
            if caught & _CATCH_ALL and (isinstance(node, ast.alias) or offers_another_way):
                return True
        return False

    def _is_fallback(self, node: ast.AST, attempt: ast.Try) -> bool:
        """Whether the `try` has the new way to do it, so that the handler serves old releases."""
        tried = [inner for statement in attempt.body for inner in ast.walk(statement)]
        if any(inner in self._uses for inner in tried):
            return False
        if isinstance(node, ast.alias):
            return any(isinstance(inner, ast.alias) for inner in tried)
        name = self._script.dotted(node.func if isinstance(node, ast.Call) else node)
        packages = {self._script.dotted(inner).partition(".")[0] for inner in tried}
        return len(attempt.body) <= 2 and name.partition(".")[0] in packages - {""}


def _caught(handler: ast.ExceptHandler) -> frozenset[str]:
    if handler.type is None:
        return _CATCH_ALL
    return frozenset(node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name))


def _errors(node: ast.AST) -> frozenset[str]:
    """What a broken use of this kind raises."""
    if isinstance(node, ast.alias):
        return _IMPORT_ERRORS
    return frozenset({"TypeError" if isinstance(node, ast.Call) else "AttributeError"})
