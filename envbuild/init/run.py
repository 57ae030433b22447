"""From a folder to its envbuild.yaml."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.document import Items, Text
from envbuild.core.errors import InputError, Location
from envbuild.core.files import write_whole
from envbuild.core.report import Finding
from envbuild.engine.nvidia import local_gpus
from envbuild.init.collect import survey
from envbuild.init.downloads import add_downloads
from envbuild.init.history import day_in_history, day_of_torch, git_says
from envbuild.init.repository import Repository
from envbuild.init.torch_choice import AskChannel, fit
from envbuild.init.usage import usage_of
from envbuild.init.writing import read_back, recipe_text
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.port.api_breaks.project import find_uses
from envbuild.solve.plan.check import check_plan
from envbuild.solve.plan.choice import BuildQuery
from envbuild.solve.plan.planning import plan_cell
from envbuild.solve.recipe import values
from envbuild.solve.recipe.loader import FOLDER_FILES, Cell


@dataclass(frozen=True)
class Written:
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
        device = f"CUDA {self.cuda}" if self.cuda else "CPU only"
        return f"{self.file}: torch {self.torch}, {device}, Python {self.python}"


def target_of(names: Sequence[str], driver: str | None) -> tuple[tuple[Gpu, ...], str | None]:
    """This machine's driver counts only together with this machine's GPUs."""
    if names:
        gpus = values.gpus(Items(Text.at(name, Location("--gpu")) for name in names))
    else:
        local = local_gpus()
        try:
            gpus = tuple(dict.fromkeys(gpu.identify() for gpu in local))
        except InputError as error:
            raise InputError(f"nvidia-smi: {error.cause}", f"Use --gpu. {error.fix}") from None
        driver = driver or next((gpu.driver for gpu in local), None)
    return gpus, values.driver(Text.at(driver, Location("--driver"))) if driver else None


def init(
    folder: Path,
    *,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    force: bool = False,
    ask_channel: AskChannel | None = None,
) -> Written:
    """`gpus` may be `cpu`. With none, nvidia-smi is asked; with none there, the repository."""
    file = folder / FOLDER_FILES[0]
    if not folder.is_dir():
        raise InputError("this is not a folder", "Give the repository's.", Location(str(folder)))
    for existing in (folder / name for name in FOLDER_FILES):
        if os.path.lexists(existing) and not force:
            fix = "Pass --force to replace it."
            raise InputError("a recipe is already here", fix, Location(str(existing)))
    targets, driver = target_of(gpus, driver)
    cpu = False if targets else True if gpus else None
    repository = Repository(folder, git_says(folder, "remote", "get-url", "origin").strip())
    usage = usage_of(repository)
    clues = survey(repository, usage, cpu=cpu)
    add_downloads(repository, usage, clues)
    day = day_in_history(repository) or day_of_torch(clues.specifier("torch"))
    uses = [use for use in find_uses(folder) if use.file in usage.files]
    choice = fit(
        clues, uses, day, BuildQuery(gpus=targets, driver=driver), cpu=cpu, ask_channel=ask_channel
    )
    text = recipe_text(clues, choice, targets, driver, day)
    # Read back before it is written, so that no file is left that envbuild itself refuses.
    recipe = read_back(text, file)
    plan = plan_cell(Cell(folder.name, folder.resolve() / file.name, recipe))
    findings = [*clues.findings, *check_plan(plan)]
    write_whole(file, text)
    ok = all(finding.severity != "error" for finding in findings)
    return Written(file, ok, plan.python, plan.cuda, plan.torch, plan.gpus, findings)
