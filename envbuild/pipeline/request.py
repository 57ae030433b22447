"""What the user asks for."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.core.target import Target
from envbuild.pipeline.build import Options
from envbuild.solve.plan.locks import Planned
from envbuild.solve.plan.model import Plan
from envbuild.solve.recipe.secrets import public_commands, public_variables

# As the value of --source, it means the channel's ready-made build.
CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Request:
    planned: Planned
    # The recipe as the user named it, for commands that they can paste.
    argument: str
    options: Options
    without: tuple[str, ...] = ()
    # The three kinds of --source: files on this machine here, and `mirrors` and `from_channel`.
    sources: Mapping[str, Path] = field(default_factory=dict)
    locked: bool = False
    offline: bool = False
    # Folders that are searched for the lock's files before the network is.
    files: tuple[Path, ...] = ()
    # Edit the project's Python for the locked versions.
    port: bool = False
    # By package, the address of a git repository that holds the same commits as its own.
    mirrors: Mapping[str, str] = field(default_factory=dict)
    # The packages that conda-forge's ready-made builds replace.
    from_channel: tuple[str, ...] = ()

    @property
    def replaced_files(self) -> tuple[str, ...]:
        """List the packages whose locked source is not needed, because --source replaces it."""
        return (*self.sources, *self.from_channel)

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
            public_variables(recipe),
            public_commands(recipe),
            plan.project,
            self.without,
            slim_for=tuple(sorted(slim_for)),
            not_secret=recipe.not_secret or (),
        )

    def command(self, *added: str) -> str:
        """The `envbuild make` command for this request, with `added` at its end."""
        words = ["envbuild", "make", self.argument]
        words += [word for name in self.without for word in ("--without", name)]
        given = {**self.sources, **self.mirrors, **dict.fromkeys(self.from_channel, CHANNEL)}
        for name, value in given.items():
            # Advice for a package takes the place of its own --source.
            if not any(word == name or word.startswith(f"{name}=") for word in added):
                words += ["--source", f"{name}={value}"]
        return shlex.join([*words, *added])
