"""Read what a setup.py declares, without running it."""

import re
from collections.abc import Collection

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.source.packaging.declarations import Declarations
from envbuild.source.packaging.requirements_file import ReadFile, name_beside, requirements_in
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile, try_parse_python

_EXTENSION_KINDS = ("CUDAExtension", "CppExtension", "Extension", "Pybind11Extension", "cythonize")
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_REQUIREMENTS_FILE = re.compile(r"[\w./-]+\.(txt|in|pip)")


def read_setup_py(file: str, read_file: ReadFile) -> Declarations:
    """Read a setup.py. One that is missing, or that this Python cannot parse, declares nothing."""
    script = try_parse_python(read_file(file) or "")
    if script is None:
        return Declarations()
    return _SetupScript(script, file, read_file).declarations()


class _SetupScript:
    """A parsed setup.py. Scopes are ignored, since values often pass through functions."""

    def __init__(self, script: PythonFile, file: str, read_file: ReadFile) -> None:
        self._script = script
        self._file = file
        self._read_file = read_file
        # Breadth first, so that an assignment under a condition comes after the plain one.
        self._nodes = list(syntax.walk(script.tree))
        self._assigned: dict[str, list[syntax.AST]] = {}
        # All the code that a name's value may come from: also functions and `with` statements.
        self._origins: dict[str, list[syntax.AST]] = {}
        for node in self._nodes:
            self._note_origin(node)

    def _note_origin(self, node: syntax.AST) -> None:
        if isinstance(node, syntax.FunctionDef):
            self._origins.setdefault(node.name, []).append(node)
        elif isinstance(node, syntax.Assign):
            for name in _assigned_names(node):
                self._assigned.setdefault(name, []).append(node.value)
                self._origins.setdefault(name, []).append(node.value)
        elif isinstance(node, syntax.With):
            # Every opened file tends to be called `f`, so skip that name: what is assigned in the
            # block comes from what the block opens.
            opened = [item.context_expr for item in node.items]
            for inner in syntax.walk(node):
                if isinstance(inner, syntax.Assign):
                    for name in _assigned_names(inner):
                        self._origins.setdefault(name, []).extend(opened)

    def declarations(self) -> Declarations:
        """Collect all that the script spells out."""
        setup_calls = self._calls(("setup",))
        setup = setup_calls[0] if setup_calls else None
        modules: list[str] = []
        for call in self._calls(_EXTENSION_KINDS):
            modules += self._strings(syntax.argument(call, 0, "name"))
        kinds = {self._known_name(node, _EXTENSION_KINDS) for node in self._nodes}
        paths = syntax.strings_in(self._script.tree)
        return Declarations(
            name=self._setting(setup, "name"),
            python_requires=self._setting(setup, "python_requires"),
            requires=self._requirements("install_requires"),
            extras=self._extras(),
            build_requires=self._requirements("setup_requires"),
            setup_call=Location(self._file, setup.lineno) if setup else None,
            extension_kinds=frozenset(kinds - {""}),
            extension_modules=tuple(modules),
            native_sources=frozenset(
                name_beside(self._file, path) for path in paths if path.endswith(_NATIVE_SUFFIXES)
            ),
        )

    def _known_name(self, node: syntax.AST, names: Collection[str]) -> str:
        """Return which of `names` a node means, through any alias of an import, or else ""."""
        imported = self._script.qualified_name(node).rpartition(".")[2]
        for name in (imported, syntax.last_name(node)):
            if name in names:
                return name
        return ""

    def _calls(self, names: Collection[str]) -> list[syntax.Call]:
        calls = [node for node in self._nodes if isinstance(node, syntax.Call)]
        return [call for call in calls if self._known_name(call.func, names)]

    def _keyword(self, name: str) -> syntax.expr | None:
        """Return this keyword argument of any call, since `setup(**dict(...))` is common."""
        keywords = [node for node in self._nodes if isinstance(node, syntax.keyword)]
        values = [keyword.value for keyword in keywords if keyword.arg == name]
        return values[-1] if values else None

    def _setting(self, setup: syntax.Call | None, keyword: str) -> Text | None:
        strings = self._strings(syntax.argument(setup, None, keyword)) if setup else []
        return strings[0] if strings else None

    def _strings(self, node: syntax.AST | None) -> list[Text]:
        """Return a string, or the strings of a list. A name stands for its last such value."""
        if isinstance(node, syntax.Name):
            values = self._assigned.get(node.id, [])
            literals = [value for value in values if _is_string_or_list(value)]
            node = literals[-1] if literals else None
        items = node.elts if isinstance(node, syntax.List | syntax.Tuple) else [node]
        strings = []
        for item in items:
            if isinstance(item, syntax.Constant) and isinstance(item.value, str):
                strings.append(Text.at(item.value, Location(self._file, item.lineno)))
        return strings

    def _requirements(self, keyword: str) -> tuple[Text, ...]:
        """Return the requirements that are written out, kept under a name, or read from a file."""
        value = self._keyword(keyword)
        if value is None:
            return ()
        requirements = self._strings(value)
        if not requirements:
            for file in self._files_behind(value):
                requirements += requirements_in(file, self._read_file)
        return tuple(requirements)

    def _files_behind(self, value: syntax.AST) -> list[str]:
        """Return the requirements files that a value is read from.

        The names in the value are followed outward, one step at a time, and the first step that
        names a file wins. So `parse("needs.txt")` beats the default in `def parse(name="dev.txt")`.
        """
        nodes = [value]
        followed: set[str] = set()
        while nodes:
            strings: list[str] = []
            names: set[str] = set()
            for node in nodes:
                strings += syntax.strings_in(node)
                names.update(part.id for part in syntax.walk(node) if isinstance(part, syntax.Name))
            if files := self._requirements_files(strings):
                return files
            nodes = []
            for name in sorted(names - followed):
                nodes += self._origins.get(name, [])
            followed |= names
        return []

    def _requirements_files(self, strings: list[str]) -> list[str]:
        """Return the files that these strings name, alone or as in `join("reqs", "base.txt")`."""
        folders = [".", *(string for string in strings if string.isidentifier())]
        files = []
        for string in strings:
            if _REQUIREMENTS_FILE.fullmatch(string):
                files += [name_beside(self._file, f"{folder}/{string}") for folder in folders]
        return [file for file in dict.fromkeys(files) if self._read_file(file) is not None]

    def _extras(self) -> dict[str, tuple[Text, ...]]:
        """Return the extras whose requirements are all written out."""
        table = self._keyword("extras_require")
        if not isinstance(table, syntax.Dict):
            return {}
        extras = {}
        for key, value in zip(table.keys, table.values, strict=True):
            name = syntax.string(key)
            strings = self._strings(value)
            if name and isinstance(value, syntax.List) and len(strings) == len(value.elts):
                extras[name] = tuple(string for string in strings if string)
        return extras


def _assigned_names(assignment: syntax.Assign) -> list[str]:
    return [target.id for target in assignment.targets if isinstance(target, syntax.Name)]


def _is_string_or_list(node: syntax.AST) -> bool:
    return isinstance(node, syntax.List | syntax.Tuple) or syntax.string(node) is not None
