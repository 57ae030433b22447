"""The rows of the repair table that add what a run has missed."""

import posixpath
import re
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from envbuild.core.secrets import redact
from envbuild.init.naming import provider_among
from envbuild.init.policy import is_supplied, policy
from envbuild.init.recipe_file import EntryKey, braces, scalar
from envbuild.init.repair.amendments import Add, Amendment, Remedy, SetVariable
from envbuild.init.repair.diagnoses import (
    MissingDownload,
    MissingLibraries,
    MissingModule,
    MissingModules,
    MissingProgram,
    MissingSearchPath,
    UnmetRequirements,
)
from envbuild.init.repair.under_repair import RecipeUnderRepair
from envbuild.init.repository import Repository
from envbuild.init.subprojects import subprojects_of
from envbuild.init.usage import Need
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.names.programs import debian_package_of_program
from envbuild.knowledge.names.python import pip_name, providers
from envbuild.knowledge.names.table import build_imports
from envbuild.lock.model import HUB_NAME, is_plain_path

_HUB_FILE = re.compile(rf"/(?P<model>{HUB_NAME})/resolve/(?P<rev>[^/]+)/.+")
_TORCH_HUB_FOLDER = "/hub/checkpoints/"


def pip_entry(name: str, requirement: str, why: str) -> Add:
    """Return the addition of a requirement to `pip`."""
    return Add(EntryKey("pip", name), f"- {scalar(requirement)}", why)


def _package_entry(name: str, requirement: str, why: str) -> Add:
    """Return the addition of a package. One that follows torch gets the version that fits."""
    known = known_package(name)
    if known and known.follows_torch:
        return Add(EntryKey("packages", name), f"{scalar(name)}: any", why)
    return pip_entry(name, requirement, why)


def _apt_entries(package: str | None, why: str, recipe: RecipeUnderRepair) -> list[Remedy]:
    if package is None or package in (recipe.settings.apt or ()):
        return []
    return [Remedy((Add(EntryKey("apt", package), f"- {scalar(package)}", why),))]


def add_libraries(missing: MissingLibraries, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Add the Debian package of each missing shared library to `apt`."""
    remedies = []
    for library in missing.libraries:
        why = f"{library.needed_by} needs {library.soname}"
        remedies += _apt_entries(library.debian_package, why, recipe)
    return remedies


def add_program(missing: MissingProgram, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Add the Debian package of a missing program to `apt`."""
    package = debian_package_of_program(posixpath.basename(missing.name))
    return _apt_entries(package, f"{missing.needed_by} starts {missing.name}", recipe)


def add_requirements(unmet: UnmetRequirements, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Add what the built wheels require. Their authors chose these names, so none is a guess."""
    remedies = []
    for wanted in unmet.requirements:
        name = pip_name(wanted.name)
        # The catalog lists a library's real needs, and leaves the others out on purpose.
        if known_package(wanted.needed_by) or is_supplied(name) or recipe.has_decided_on(name):
            continue
        if known_package(name) or recipe.lookups.is_on_index(name):
            requirement = wanted.requirement if name == wanted.name else name
            why = f"{wanted.needed_by} requires it"
            remedies.append(Remedy((_package_entry(name, requirement, why),)))
    return remedies


def add_search_path(missing: MissingSearchPath, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Put the folders that the main scripts import from on PYTHONPATH."""
    return _extend_search_path(missing.folders, "a main script imports from there", recipe)


def _extend_search_path(
    folders: tuple[str, ...], why: str, recipe: RecipeUnderRepair
) -> list[Remedy]:
    value = (recipe.settings.env or {}).get("PYTHONPATH")
    searched = value.split(":") if value else []
    added = [folder for folder in dict.fromkeys(folders) if folder not in searched]
    if not added:
        return []
    return [Remedy((SetVariable(EntryKey("env", "PYTHONPATH"), ":".join(searched + added), why),))]


def add_modules(missing: MissingModules, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Add, for each module, the checkout's extension or folder that has it, or else its package."""
    remedies = []
    for module in missing.modules:
        if module.is_required or _is_worth_adding(module, recipe):
            remedies += _add_module(module, recipe)
    return remedies


def _add_module(module: MissingModule, recipe: RecipeUnderRepair) -> list[Remedy]:
    why = f"{module.needed_by} needs the module {module.name}"
    top = module.name.partition(".")[0]
    own_files = _files_named(top, recipe.repository)
    # For a dotted name, Python has found the top package, and that may be the checkout's.
    is_own = module.is_own or (module.name != top and bool(own_files))
    addition = _own_extension(module, why, recipe)
    if addition is None and not is_own:
        # A known package comes before a folder, which may have its name by chance.
        if providers(top):
            addition = _known_package(module, why, recipe)
        elif not own_files:
            addition = _namesake(module, why, recipe)
    if addition:
        return [] if recipe.has_decided_on(addition.key.name) else [Remedy((addition,))]
    folders = _folders_to_import_from(module.name, own_files)
    if len(folders) == 1 and module.is_required and not providers(top):
        return _extend_search_path(folders, why, recipe)
    return []


def _is_worth_adding(module: MissingModule, recipe: RecipeUnderRepair) -> bool:
    """Return whether to add an optional module: a main script may reach it, and it is cheap."""
    top = module.name.partition(".")[0]
    for name in providers(top):
        known = known_package(name)
        if name in policy().large or (known and known.kind in ("git", "sdist")):
            return False
    # A module that no file of the project names is one that a library has forgotten.
    use = recipe.repository.usage.modules.get(top) if recipe.repository else None
    return use is None or use.need >= Need.SOMETIMES or module.needed_by in recipe.packages


def _own_extension(module: MissingModule, why: str, recipe: RecipeUnderRepair) -> Amendment | None:
    """Return the addition of the one project in the checkout whose setup.py builds a module."""
    if recipe.repository is None or not module.is_required:
        return None
    # A module that is built in place is imported by the path to its folder.
    parts = module.name.split(".")
    builders = []
    for project in subprojects_of(recipe.repository).values():
        installs_it = len(parts) == 1 and parts[0] in project.packages and not project.is_root
        if installs_it or (project.extensions and parts[-1] in project.modules):
            builders.append(project)
    if len(builders) != 1:
        return None
    (project,) = builders
    folder = posixpath.normpath(posixpath.join(recipe.settings.project or ".", project.folder))
    fields = {"path": folder if folder.startswith((".", "/")) else f"./{folder}"}
    if project.extensions:
        fields["port"] = "true"
    return Add(EntryKey("packages", project.name), f"{scalar(project.name)}: {braces(fields)}", why)


def _known_package(module: MissingModule, why: str, recipe: RecipeUnderRepair) -> Amendment | None:
    """Return the addition of the package that envbuild's tables give for a module."""
    top = module.name.partition(".")[0]
    names = providers(top)
    if not names or names[0] == "torch" or provider_among(top, recipe.packages):
        return None
    # A newer setuptools has dropped pkg_resources, so that table knows of bounds.
    return _package_entry(names[0], build_imports().get(top, names[0]), why)


def _files_named(top: str, repository: Repository | None) -> list[str]:
    """Return the checkout's code that has a module's name, or lies in a folder of that name."""
    if repository is None:
        return []
    files = repository.checkout.names({".py", ".pyx", ".cpp", ".cu"})
    return [file for file in files if top in PurePosixPath(file).with_suffix("").parts]


def _folders_to_import_from(module: str, files: list[str]) -> tuple[str, ...]:
    """Return the folders from which a top module could be imported.

    A folder with no __init__.py does not count: Python would import it, and find nothing there.
    """
    folders = []
    for file in files:
        path = PurePosixPath(file)
        if path.name == f"{module}.py":
            folders.append(str(path.parent))
        elif path.name == "__init__.py" and path.parent.name == module:
            folders.append(str(path.parent.parent))
    return tuple(folders)


def _namesake(module: MissingModule, why: str, recipe: RecipeUnderRepair) -> Amendment | None:
    """Return the addition of the package that has the module's own name, if it can be trusted."""
    name = canonicalize_name(module.name)
    if "." in module.name or recipe.has_decided_on(name):
        return None
    if recipe.repository:
        for project in subprojects_of(recipe.repository).values():
            if module.name in project.modules:
                return None
    return pip_entry(name, name, why) if recipe.lookups.is_namesake(module.name) else None


def add_asset(missing: MissingDownload, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Add a download as an asset, if it is known where the code looks for it afterwards."""
    address, destination = missing.address, missing.destination
    parts = urlsplit(address)
    # A recipe is shared, so an address that carries a secret stays out of it.
    if parts.scheme not in ("http", "https") or "@" in parts.netloc or redact(address) != address:
        return []
    hub_file = _HUB_FILE.fullmatch(parts.path) if parts.hostname == "huggingface.co" else None
    if _TORCH_HUB_FOLDER in destination:
        fields = {"torch_hub": address, "to": destination.rpartition(_TORCH_HUB_FOLDER)[2]}
    elif destination and is_plain_path(destination):
        fields = {"url": address, "to": destination}
    elif hub_file:
        fields = {"hf": hub_file["model"]}
        if hub_file["rev"] != "main":
            fields["rev"] = hub_file["rev"]
    else:
        return []
    name = fields.get("to") or fields["hf"]
    if any(asset.name == name for asset in recipe.settings.assets or ()):
        return []
    if not recipe.lookups.is_downloadable(address):
        return []
    why = f"{missing.needed_by} downloads it"
    return [Remedy((Add(EntryKey("assets", name), f"- {braces(fields)}", why),))]
