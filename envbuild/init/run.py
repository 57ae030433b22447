"""`init`: from a folder to its envbuild.yaml."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envbuild.core.document import Items, Text
from envbuild.core.errors import InputError, Location
from envbuild.core.files import write_whole
from envbuild.core.platform import Platform, this_platform
from envbuild.core.report import Finding
from envbuild.engine.nvidia import local_gpus
from envbuild.init.fallback import guessed_torch
from envbuild.init.fingerprints import fingerprint
from envbuild.init.history import date_in_history, date_of_torch, git_output
from envbuild.init.merge import merge
from envbuild.init.necessity import optional_packages
from envbuild.init.observations import findings_of
from envbuild.init.readers import read_claims
from envbuild.init.recipe_file import RecipeFile
from envbuild.init.repository import Repository
from envbuild.init.versions import fit_to_torch
from envbuild.init.versions.torch_choice import AskChannel, choose_torch
from envbuild.init.writing import recipe_text
from envbuild.knowledge.compat.gpus import Gpu, implied_platform
from envbuild.port.api_breaks.project import find_uses
from envbuild.solve.plan.check import check_plan
from envbuild.solve.plan.choice import BuildQuery
from envbuild.solve.plan.planning import plan_cell
from envbuild.solve.recipe import values
from envbuild.solve.recipe.loader import FOLDER_FILES, Cell
from envbuild.source.checkout import Checkout


@dataclass(frozen=True)
class Written:
    """The result of `init`, as `--json` prints it."""

    file: Path
    ok: bool
    python: str
    cuda: str | None
    torch: str
    gpus: tuple[str, ...]
    # What was changed, what could not be placed, and what `check` says of the result.
    findings: list[Finding]

    @property
    def summary(self) -> str:
        """Describe the recipe in one line."""
        device = f"CUDA {self.cuda}" if self.cuda else "CPU only"
        return f"{self.file}: torch {self.torch}, {device}, Python {self.python}"


def init(
    project: Path | Checkout,
    *,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    force: bool = False,
    source: Path | None = None,
    ask_channel: AskChannel | None = None,
) -> Written:
    """Write the recipe of a folder, which the caller may already have walked.

    `gpus` may be ["cpu"]. If it is empty, nvidia-smi is asked. If that finds no GPU either, the
    repository decides between a CPU build and a CUDA build. `source` is a file or an environment
    to take the packages from, in place of the repository's own lists.
    """
    checkout = project if isinstance(project, Checkout) else Checkout(project)
    folder = checkout.root
    _require_room_for_recipe(folder, force=force)
    target_gpus, driver = target_of(gpus, driver)
    # An ARM machine can build only for its own kind.
    is_on_arm = this_platform() is Platform.AARCH64
    platform = Platform.AARCH64 if is_on_arm else implied_platform(target_gpus)
    target = BuildQuery(gpus=target_gpus, driver=driver, platform=platform)
    cpu = None
    if gpus or target_gpus:
        cpu = not target_gpus

    remote = git_output(folder, "remote", "get-url", "origin").strip()
    repository = Repository(checkout, remote, platform)
    needs = merge(read_claims(repository, source), platform, cpu=cpu)

    date = date_in_history(repository) or date_of_torch(needs.specifier("torch"))
    reached = repository.usage.reached_files
    uses = [use for use in find_uses(checkout) if use.file in reached]
    torch = choose_torch(needs, uses, date, target, cpu=cpu, ask_channel=ask_channel)
    if not needs.specifier("torch"):
        guess = guessed_torch(repository, needs, torch.choice.build.torch, date)
        needs = replace(needs, observations=(guess, *needs.observations))
    needs = fit_to_torch(needs, torch, uses, date)

    optional = optional_packages(repository, needs.dependencies, needs.conda)
    lists = sorted(name for name in needs.files_read if name in repository.files)
    fingerprints = {name: fingerprint(folder / name) for name in lists}
    text = recipe_text(
        needs,
        torch.choice,
        target,
        date,
        optional=optional,
        fingerprints=fingerprints,
        source=source,
    )

    # It is parsed and planned before it is saved, so that no file is left that envbuild refuses.
    file = RecipeFile(folder / FOLDER_FILES[0], text)
    cell = Cell(folder.name, folder.resolve() / file.path.name, file.recipe)
    plan = plan_cell(cell, torch.channel)
    findings = [*findings_of(needs.observations), *check_plan(plan)]
    write_whole(file.path, text)  # this replaces a link, which a checkout could aim anywhere
    ok = all(finding.severity != "error" for finding in findings)
    return Written(file.path, ok, plan.python, plan.cuda, plan.torch, plan.gpus, findings)


def target_of(names: Sequence[str], driver: str | None) -> tuple[tuple[Gpu, ...], str | None]:
    """Return the GPUs and the driver to build for. With no names, they are this machine's."""
    if names:
        gpus = values.gpus(Items(Text.at(name, Location("--gpu")) for name in names))
    else:
        local = local_gpus()
        try:
            gpus = tuple(dict.fromkeys(gpu.identify() for gpu in local))
        except InputError as error:
            raise InputError(f"nvidia-smi: {error.cause}", f"Use --gpu. {error.fix}") from None
        if local and not driver:
            driver = local[0].driver
    if not driver:
        return gpus, None
    return gpus, values.driver(Text.at(driver, Location("--driver")))


def _require_room_for_recipe(folder: Path, *, force: bool) -> None:
    if not folder.is_dir():
        raise InputError("this is not a folder", "Give the repository's.", Location(str(folder)))
    for name in FOLDER_FILES:
        if os.path.lexists(folder / name) and not force:
            fix = "Pass --force to replace it."
            raise InputError("a recipe is already here", fix, Location(str(folder / name)))
