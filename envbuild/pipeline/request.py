"""What the user asks for."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.core.secrets import mask_command
from envbuild.core.target import Target
from envbuild.pipeline.build import Options
from envbuild.solve.plan.locks import Planned
from envbuild.solve.plan.model import Plan
from envbuild.solve.recipe.secrets import public_commands, public_variables

# As the value of --source, it means the channel's ready-made build.
CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Request:
    """One environment to build: a recipe's plan, and the command line's options."""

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
    # The command after `--`, which takes the place of the recipe's, and the folders of --data.
    rehearse: str | None = None
    data: tuple[Path, ...] = ()
    time_limit: int | None = None

    @property
    def replaced_files(self) -> tuple[str, ...]:
        """List the packages whose locked source is not needed, because --source replaces it."""
        return (*self.sources, *self.from_channel)

    @property
    def plan(self) -> Plan:
        return self.planned.plan

    @property
    def name(self) -> str:
        """Return the name of every output."""
        return "-without-".join([self.plan.name, *sorted(self.without)])

    @property
    def target(self) -> Target:
        """Return the recipe's settings that the steps after locking need, without its secrets."""
        plan, recipe = self.plan, self.plan.cell.recipe
        slim_for: set[int] = set()
        if recipe.slim and plan.cuda:
            slim_for = {gpu.sm for gpu in recipe.gpus or ()}
        return Target(
            name=self.name,
            gpus=plan.gpus,
            architectures=plan.architectures,
            driver=plan.driver,
            variables=public_variables(recipe),
            smoke=public_commands(recipe),
            project=plan.project,
            without=self.without,
            slim_for=tuple(sorted(slim_for)),
            not_secret=recipe.not_secret or (),
            rehearse=self._rehearsed_commands(),
            data=self.data,
            rehearsal_seconds=self.time_limit,
            scripts=tuple(map(str, recipe.scripts or ())),
            capability=self.capability,
        )

    @property
    def capability(self) -> str:
        """Return the compute capability that the fake GPU shows: that of the recipe's first GPU."""
        gpus = self.plan.cell.recipe.gpus
        if gpus:
            return f"{gpus[0].sm // 10}.{gpus[0].sm % 10}"
        return Target.capability

    def _rehearsed_commands(self) -> tuple[str, ...] | None:
        recipe = self.plan.cell.recipe
        commands = (self.rehearse,) if self.rehearse else recipe.rehearse
        if commands is None:
            return None
        return tuple(mask_command(command, recipe.not_secret or ()) for command in commands)

    def command(self, *added: str) -> str:
        """Return the `envbuild make` command for this request, with `added` at its end."""
        words = ["envbuild", "make", self.argument]
        for name in self.without:
            words += ["--without", name]
        given = {**self.sources, **self.mirrors, **dict.fromkeys(self.from_channel, CHANNEL)}
        # Advice for a package takes the place of its own --source.
        advised = {word.partition("=")[0] for word in added}
        for name, value in given.items():
            if name not in advised:
                words += ["--source", f"{name}={value}"]
        return shlex.join([*words, *added])
