"""What the user asks for."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.core.target import Target
from envbuild.pipeline.build import Options
from envbuild.plan.locks import Planned
from envbuild.plan.model import Plan


@dataclass(frozen=True)
class Request:
    planned: Planned
    # The recipe as the user named it, for commands that they can paste.
    argument: str
    options: Options
    without: tuple[str, ...] = ()
    sources: Mapping[str, Path] = field(default_factory=dict)
    locked: bool = False
    offline: bool = False
    # Folders that are searched for the lock's files before the network is.
    files: tuple[Path, ...] = ()
    # Edit the project's Python for the locked versions.
    port: bool = False

    @property
    def plan(self) -> Plan:
        return self.planned.plan

    @property
    def name(self) -> str:
        """The name of every output."""
        return "-without-".join([self.plan.name, *sorted(self.without)])

    @property
    def target(self) -> Target:
        plan, recipe = self.plan, self.plan.cell.recipe
        slim_for = {gpu.sm for gpu in recipe.gpus or ()} if recipe.slim and plan.cuda else set()
        return Target(
            self.name,
            plan.gpus,
            plan.architectures,
            plan.driver,
            plan.env,
            plan.smoke,
            plan.project,
            self.without,
            slim_for=tuple(sorted(slim_for)),
        )

    def command(self, *added: str) -> str:
        """The `envbuild make` command for this request, with `added` at its end."""
        words = ["envbuild", "make", self.argument]
        words += [word for name in self.without for word in ("--without", name)]
        words += [
            word for one in self.sources.items() for word in ("--source", "{}={}".format(*one))
        ]
        return shlex.join([*words, *added])
