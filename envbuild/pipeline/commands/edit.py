"""`add` and `remove`: change a recipe's packages and its lock together, or change neither."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from envbuild.core import text
from envbuild.core.document import Text, shown, suggest
from envbuild.core.errors import InputError, Location
from envbuild.core.events import note
from envbuild.core.files import key_of
from envbuild.core.resources import shipped
from envbuild.core.yaml_edits import YamlText
from envbuild.init import package_lists
from envbuild.init.package_lists import Manager as Manager
from envbuild.init.recipe_file import RecipeFile
from envbuild.knowledge.catalog.search import known_package
from envbuild.lock.provided import installed_versions
from envbuild.pipeline.commands.lock import LockOptions, LockSummary, lock_after_edit, save_lock
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import Dependency, conda_spec, package_name, requirement
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.solve.recipe.model import Recipe
from envbuild.store.cache import open_cache

_COMMAND_LINE = Location("the command line")
# The start of `name @ address`.
_NAMED_ADDRESS = re.compile(r"[\w.-]+(\[[^]]*\])? *@ *([\w+]+://|git\+|[./])")
_ARCHIVES = (".whl", ".tar.gz", ".zip")


def add_packages(
    argument: str, packages: Sequence[str], manager: Manager, options: LockOptions
) -> list[LockSummary]:
    """Add packages to a recipe, or change what it asks of them, and lock it."""
    with _editing(argument) as editor:
        for package in packages:
            line = Text.at(package.strip(), _COMMAND_LINE)
            if manager == "pip":
                editor.add_python_package(line)
            else:
                editor.add_other_package(line, manager)
        return editor.lock(options)


def remove_packages(
    argument: str, packages: Sequence[str], options: LockOptions
) -> list[LockSummary]:
    """Take packages out of a recipe, and lock it."""
    with _editing(argument) as editor:
        for package in dict.fromkeys(packages):
            editor.remove(Text.at(package, _COMMAND_LINE))
        return editor.lock(options)


@contextmanager
def _editing(argument: str) -> Iterator["_Editor"]:
    """Give an editor of the recipe. If the block fails, put the recipe's bytes back."""
    cell = load_cells(argument)[0]
    if cell.file.parent == shipped("recipes").resolve():
        fix = f"Write a recipe of your own with the line `extends: {cell.file.stem}`, and name it."
        raise InputError(f"{cell.file.stem} comes with envbuild, and is not changed", fix)
    if cell.label and argument.endswith(f"@{cell.label}"):
        fix = "Name the whole recipe, or edit its `matrix`."
        raise InputError("a recipe's packages are the same for all its cells", fix)
    # Of two commands at once, one would lose the other's edit.
    with open_cache() as cache, cache.holding("edit", key_of(str(cell.file.resolve()))):
        original = cell.file.read_bytes()
        try:
            yield _Editor(cell.file)
        except BaseException:
            if cell.file.read_bytes() != original:
                text.replace_file(cell.file, original)
                note(f"the edit of {cell.file} is taken back")
            raise


def _listed(recipe: Recipe, manager: Manager) -> Collection[str]:
    """Return the names of the packages that a recipe takes from pip, from conda or from apt."""
    if manager == "pip":
        return recipe.dependencies
    return recipe.conda if manager == "conda" else recipe.apt or ()


class _Editor:
    """This edits a recipe on disk, and reads it again after each edit to see that it took."""

    def __init__(self, path: Path) -> None:
        self._file = text.read(path)
        self._text = YamlText(self._file.text, self._file.newline)
        self._was_generated = RecipeFile.read(path).is_unedited()
        self._before = self._cells = load_cells(str(path))
        self._removed: list[str] = []

    def add_python_package(self, line: Text) -> None:
        """List a requirement, a path or an address under `pip` or `packages`."""
        # A recipe's paths start with ./, but a shell completes them without it.
        is_path = ("/" in line or line.endswith(_ARCHIVES)) and os.path.exists(line)
        if is_path and not line.startswith((".", "/")):
            line = Text.at(f"./{line}", line.where)
        wanted = requirement(line)
        if wanted.name == "torch":
            raise InputError(
                "every environment has torch", "Set its version under the key `torch`."
            )
        is_bare = not (wanted.specifier or wanted.extras or wanted.marker or wanted.origin)
        if is_bare and self._all_list(wanted.name, "pip"):
            note(f"the recipe lists {wanted.name} already")
            return
        with self._readable():
            if package_lists.has_settings(self._text, wanted.name):
                cause = f"the entry of {wanted.name} has settings, which a new one would lose"
                where = self._cells[0].recipe.dependencies[wanted.name][0].where
                raise InputError(cause, "Edit it there, or remove the package first.", where)
        self._require_same_marker(wanted)
        known = known_package(wanted.name)
        is_built = wanted.origin or (known and known.from_source)
        section = "packages" if is_built else "pip"
        item, pair = self._spellings(line, wanted)
        self._add(wanted.name, "pip", section, item, pair)
        if is_bare:
            return
        for cell in self._cells:
            entries = cell.recipe.dependencies[wanted.name]
            if cell.label and not any(_asks_the_same(entry, wanted) for entry in entries):
                raise _overridden(wanted.name, cell, entries[0].where)

    def _require_same_marker(self, wanted: Dependency) -> None:
        """Refuse to replace an entry that is meant for other Pythons or machines."""
        for entry in self._cells[0].recipe.dependencies.get(wanted.name, ()):
            if entry.marker and entry.marker != wanted.marker:
                cause = f"{wanted.name} has an entry for `{entry.marker}`, which this might replace"
                raise InputError(cause, "Edit the recipe's lines yourself.", entry.where)

    def _spellings(self, line: Text, wanted: Dependency) -> tuple[str, tuple[str, str]]:
        """Return a package as a list writes it, and as a mapping does."""
        key = replace(wanted, specifier="").requirement
        origin = wanted.origin
        if origin is None:
            return line, (key, wanted.specifier) if not wanted.marker else (line, "")
        address = line.partition("@")[2].strip() if _NAMED_ADDRESS.match(line) else str(line)
        if origin.kind == "path" and not origin.address.startswith(("/", "~")):
            # The user counts from the current folder, and the recipe from its own.
            address = os.path.relpath(origin.address, self._file.path.parent)
            address = address if address.startswith(".") else f"./{address}"
        return f"{key} @ {address}", (key, address)

    def add_other_package(self, line: Text, manager: Manager) -> None:
        """List a package under `conda` or `apt`."""
        if manager == "apt":
            for name in values.apt(line):
                self._add(name, manager, manager, name, (name, ""))
            return
        spec = conda_spec(line)
        if not spec.version and self._all_list(spec.name, manager):
            note(f"the recipe lists {spec.name} already")
            return
        version = str(spec).removeprefix(spec.name).strip()
        self._add(spec.name, manager, manager, line, (spec.name, version))
        for cell in self._cells:
            entry = cell.recipe.conda[spec.name]
            if cell.label and spec.version and str(entry) != str(spec):
                raise _overridden(spec.name, cell, entry.where)

    def _add(
        self, name: str, manager: Manager, section: str, item: str, pair: tuple[str, str]
    ) -> None:
        def edit(recipe: YamlText) -> YamlText:
            recipe = package_lists.with_package(recipe, section, item, pair)
            return package_lists.without_gap(recipe, name)

        self._apply(edit, name)
        if not self._all_list(name, manager):
            raise self._not_editable()

    def remove(self, written: Text) -> None:
        """Take a package out of whichever lists have it."""
        names: dict[Manager, str] = dict.fromkeys(("conda", "apt"), written.lower())
        with suppress(InputError):  # g++ is a name only to Debian
            names["pip"] = package_name(written)
        found = {manager: name for manager, name in names.items() if self._any_lists(name, manager)}
        if not found:
            raise self._not_listed(written)
        for manager, name in found.items():
            self._apply(partial(package_lists.without_package, name=name, manager=manager), name)
            if self._is_inherited(name, manager):
                self._apply(partial(package_lists.with_dropped, name=name, manager=manager), name)
            if self._any_lists(name, manager):
                cause = f"{name} comes from the recipe's `matrix`, or from the one that it extends"
                raise InputError(cause, "Take it out there.", Location(str(self._file.path)))
            self._removed.append(name)

    def _is_inherited(self, name: str, manager: Manager) -> bool:
        """Return whether a package comes from another file, and `name: false` can drop it."""
        recipe = self._cells[0].recipe
        if manager == "apt" or name not in _listed(recipe, manager):
            return False
        where = (recipe.dependencies[name][0] if manager == "pip" else recipe.conda[name]).where
        return not self._file.path.samefile(where.file)

    def lock(self, options: LockOptions) -> list[LockSummary]:
        """Lock the edited recipe. No lock is written until all of its cells are solved."""
        all_planned = [plan_with_lock(cell) for cell in self._cells]
        locks = []
        for before, planned in zip(self._before, all_planned, strict=True):
            locks.append(lock_after_edit(before, planned, options))
        summaries = list(map(save_lock, locks, all_planned))
        for name in self._removed:
            if any(name in installed_versions(lock) for lock in locks):
                note(f"{name} stays in the lock, because it is needed. See `envbuild why`.")
        if self._was_generated and self._text.text != self._file.text:
            note(f"{self._file.path} is now yours alone: envbuild no longer amends it")
        return summaries

    def _apply(self, edit: Callable[[YamlText], YamlText], name: str) -> None:
        """Write an edit, and make sure that it changed the meaning of nothing but this package."""
        with self._readable():
            edited = edit(self._text)
        if edited == self._text:
            return
        self._file.write(edited.text)
        cells = load_cells(str(self._file.path))
        if _all_but(name, cells) != _all_but(name, self._cells):
            raise self._not_editable()
        self._text, self._cells = edited, cells

    @contextmanager
    def _readable(self) -> Iterator[None]:
        """Turn the parser's error into advice. envbuild reads more than strict YAML."""
        try:
            yield
        except yaml.YAMLError:
            raise self._not_editable() from None

    def _all_list(self, name: str, manager: Manager) -> bool:
        return all(name in _listed(cell.recipe, manager) for cell in self._cells)

    def _any_lists(self, name: str, manager: Manager) -> bool:
        return any(name in _listed(cell.recipe, manager) for cell in self._cells)

    def _not_editable(self) -> InputError:
        cause = "the recipe is laid out in a way that envbuild cannot edit safely"
        fix = "Edit it yourself, and run `envbuild lock`."
        return InputError(cause, fix, Location(str(self._file.path)))

    def _not_listed(self, name: str) -> InputError:
        recipe = self._cells[0].recipe
        fix = "If it is in the lock, `envbuild why` shows what needs it."
        if similar := suggest(name, [*recipe.dependencies, *recipe.conda, *(recipe.apt or ())]):
            fix = f"Did you mean {similar}? {fix}"
        cause = f"the recipe does not list {shown(name)}"
        return InputError(cause, fix, Location(str(self._file.path)))


def _asks_the_same(entry: Dependency, wanted: Dependency) -> bool:
    """Return whether a recipe's entry is what the command line asked for."""
    if entry.requirement != wanted.requirement:
        return False
    if entry.origin is None or wanted.origin is None:
        return entry.origin is wanted.origin
    if entry.origin.kind == wanted.origin.kind == "path":
        # The user counts from the current folder, and the recipe from its own.
        listed = Path(entry.where.file).parent / os.path.expanduser(entry.origin.address)
        asked = os.path.expanduser(wanted.origin.address)
        return os.path.realpath(listed) == os.path.realpath(asked)
    return entry.origin == wanted.origin


def _overridden(name: str, cell: Cell, where: Location) -> InputError:
    cause = f"{cell.name} has its own entry for {name}, which would win over the new one"
    return InputError(cause, "Change it there, or take it out first.", where)


def _all_but(name: str, cells: Sequence[Cell]) -> list[tuple[str, str]]:
    """Return each cell's name, and a hash of what it asks of all other packages than this one."""
    rest = []
    for cell in cells:
        recipe = cell.recipe
        others = replace(
            recipe,
            dependencies={key: value for key, value in recipe.dependencies.items() if key != name},
            conda={key: value for key, value in recipe.conda.items() if key != name},
            apt=tuple(package for package in recipe.apt or () if package != name),
        )
        rest.append((cell.name, others.meaning))
    return rest
