"""Tell whether code already expects that a name may be missing."""

import re
from collections.abc import Collection
from functools import cached_property

from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# Not any "version": data sets and models have versions too.
_ASKS_VERSION = re.compile(
    r"__version__|version_info|python_version|sys\.version|metadata\.version|\bhasattr\(|\bPY[23]"
    r"|(?i:(?:torch|vision|numpy|np|py|python|scipy|pil|pillow|yaml|timm)_?(?:ver|major|minor))"
)
_CATCH_ALL = frozenset({"Exception", "BaseException"})
_IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError"})
# A handler that starts with one of these gets the result in another way.
_ALTERNATIVES = (syntax.Assign, syntax.Return, syntax.Import, syntax.ImportFrom)


class MissingNameGuards:
    """These are a file's version tests and `try` statements, around names that may be missing."""

    def __init__(self, file: PythonFile, broken_nodes: Collection[syntax.AST]) -> None:
        """Take a file, and all its nodes that some release breaks."""
        self._file = file
        self._broken_nodes = broken_nodes

    def cover(self, node: syntax.AST) -> bool:
        """Return whether a version test or a `try` protects the code from this broken node."""
        is_in_function = False
        for child, parent in self._file.steps_up(node):
            if self._follows_version_test(child, parent):
                return True
            if isinstance(parent, syntax.Function):
                is_in_function = True  # it runs after any `try` around it has ended
            elif isinstance(parent, syntax.Try) and not is_in_function:
                if child in parent.body and self._is_caught(node, parent):
                    return True
                if isinstance(child, syntax.ExceptHandler) and self._is_fallback(node, parent):
                    return True
        return False

    def _follows_version_test(self, child: syntax.AST, parent: syntax.AST) -> bool:
        """Return whether `parent` runs `child` only after it has tested a version."""
        if isinstance(parent, syntax.If | syntax.IfExp):
            return child is not parent.test and self._asks_version(parent.test)
        if isinstance(parent, syntax.BoolOp):
            for operand in parent.values:
                if operand is child:
                    break
                if self._asks_version(operand):
                    return True
        return False

    def _asks_version(self, test: syntax.expr) -> bool:
        if _ASKS_VERSION.search(self._file.source(test)):
            return True
        return not self._version_variables.isdisjoint(_names_in(test))

    @cached_property
    def _version_variables(self) -> set[str]:
        """Collect the variables that hold a version, or the answer to a question about one."""
        variables: set[str] = set()
        for node in self._file.nodes:
            if not (isinstance(node, syntax.Assign) and self._is_about_version(node.value)):
                continue
            for target in node.targets:
                parts = target.elts if isinstance(target, syntax.Tuple) else [target]
                variables.update(part.id for part in parts if isinstance(part, syntax.Name))
        return variables

    def _is_about_version(self, value: syntax.expr) -> bool:
        """Return whether a value depends on a version, unlike a message or a log's record."""
        if isinstance(value, syntax.Dict | syntax.JoinedStr) or syntax.string(value) is not None:
            return False
        return bool(_ASKS_VERSION.search(self._file.source(value)))

    def _is_caught(self, node: syntax.AST, statement: syntax.Try) -> bool:
        """Return whether a handler deals with the error that the broken node raises."""
        for handler in statement.handlers:
            if isinstance(handler.body[-1], syntax.Raise):
                continue
            caught = _names_in(handler.type) if handler.type else _CATCH_ALL
            if caught & _errors_of(node):
                return True
            # Catching everything around ordinary work hides the fault, and does not fix it.
            has_alternative = len(statement.body) == 1 and isinstance(
                handler.body[0], _ALTERNATIVES
            )
            if caught & _CATCH_ALL and (isinstance(node, syntax.alias) or has_alternative):
                return True
        return False

    def _is_fallback(self, node: syntax.AST, statement: syntax.Try) -> bool:
        """Return whether the `try` has the new way, so that its handler serves old releases.

        That is taken to be so if both import, or if a short `try` uses the same package.
        """
        tried: list[syntax.AST] = []
        for part in statement.body:
            tried += syntax.walk(part)
        if any(inner in self._broken_nodes for inner in tried):
            return False
        if isinstance(node, syntax.alias):
            return any(isinstance(inner, syntax.alias) for inner in tried)
        package = self._package_of(node.func if isinstance(node, syntax.Call) else node)
        if not package or len(statement.body) > 2:
            return False
        return any(self._package_of(inner) == package for inner in tried)

    def _package_of(self, node: syntax.AST) -> str:
        return self._file.qualified_name(node).partition(".")[0]


def _names_in(expression: syntax.expr) -> frozenset[str]:
    return frozenset(node.id for node in syntax.walk(expression) if isinstance(node, syntax.Name))


def _errors_of(node: syntax.AST) -> frozenset[str]:
    """Return the names of the errors that a broken import, call or attribute raises."""
    if isinstance(node, syntax.alias):
        return _IMPORT_ERRORS
    return frozenset({"TypeError" if isinstance(node, syntax.Call) else "AttributeError"})
