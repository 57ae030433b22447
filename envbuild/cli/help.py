"""Lay out --help, with commands and options in groups, and with examples.

typer can group them too, but only by loading rich, which doubles the time that --help takes.
"""

from collections.abc import Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

# What no group names is listed last.
_COMMAND_GROUPS = {
    "Build and use an environment": "make run list",
    "Change its packages": "add remove why",
    "Prepare a repository": "init scan port schema",
    "Do one step of the build": "check lock download compile bundle audit smoke",
    "Take it to other machines": "verify publish render export",
}
_OPTION_GROUPS = {
    "What the command gets": "--data --env --publish",
    "Packages that you added with pip": "--list-pip --drop-pip",
    "Target machine": "--gpu --driver --glibc --allow-ptx",
    "Packages and their files": "--port --without --source --locked --offline --files",
    "Outputs": "--out --no-image --no-bundle --dockerfile",
    "Form of the bundle": "--split --since --wheels-only --compiled-only --with-sources",
    "Where it runs": "--engine --slurm --partition",
    "Stricter checks": "--require-gpu --rebuild-check",
}
# A command with no more options than this lists them all under one heading.
_FEW_OPTIONS = 8

EXAMPLES = {
    "envbuild": [
        "envbuild make ./my-paper --gpu A100",
        "envbuild run ./my-paper -- python train.py",
        "envbuild make --help",
    ],
    "make": [
        "envbuild make cpu-pt200",
        "envbuild make ./my-paper --gpu A100 --port",
        "envbuild make paper.yaml --no-image --split 4G",
    ],
    "run": [
        "envbuild run paper.yaml",
        "envbuild run . --data ~/datasets -- python train.py",
        "envbuild run . -p 8888 -- jupyter lab",
    ],
    "list": ["envbuild list", "envbuild list --packages"],
    "init": ['envbuild init ./my-paper --gpu A100 --gpu "RTX 4090"'],
    "schema": ["envbuild schema"],
    "scan": ["envbuild scan ./my-paper --fix"],
    "port": ["envbuild port ./my-paper --torch 2.3.1 --write"],
    "check": ['envbuild check paper.yaml --gpu "RTX 5060"'],
    "lock": ["envbuild lock paper.yaml --upgrade", "envbuild lock . --upgrade-package timm"],
    "add": ['envbuild add . einops "timm<1"', "envbuild add . --apt libgl1"],
    "remove": ["envbuild remove . einops"],
    "why": ["envbuild why . protobuf"],
    "download": ["envbuild download paper.yaml"],
    "compile": ["envbuild compile paper.yaml --missing", "envbuild compile paper.yaml pytorch3d"],
    "bundle": ["envbuild bundle paper.yaml --since old/paper.tar"],
    "audit": ["envbuild audit dist/paper.tar --gpu H100 --driver 535.54"],
    "smoke": ["envbuild smoke dist/paper.tar --require-gpu"],
    "verify": ["envbuild verify dist/paper.tar"],
    "publish": ["envbuild publish paper.yaml paper.sif"],
    "render": ["envbuild render paper.yaml"],
    "export": ["envbuild export paper.yaml --format requirements"],
    "doctor": ["envbuild doctor", "envbuild doctor train.log"],
    "cache": ["envbuild cache prune --older-than 7"],
}

# A command, an argument or an option as it is typed, and the text that explains it.
Row = tuple[str, str]


class GroupedCommands(TyperGroup):
    """The program itself. Its help lists the commands by what they are for."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write all of the help that follows the description."""
        rows = {}
        for name, command in self.commands.items():
            first_paragraph = (command.help or "").partition("\n\n")[0]
            rows[name] = (name, first_paragraph)
        _write_groups(formatter, rows, _COMMAND_GROUPS, "Other commands")
        _write_groups(formatter, _option_rows(self, ctx), {}, "Options")
        _write_examples(formatter, "envbuild")


class GroupedOptions(TyperCommand):
    """One command. If it has many options, its help lists them by what they are for."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_argument_name(argument) for argument in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write all of the help that follows the description."""
        arguments = {}
        for argument in self._arguments():
            _, text = argument.get_help_record(ctx)
            arguments[argument.name] = (_argument_name(argument), text.replace("  [required]", ""))
        if arguments:
            _write_groups(formatter, arguments, {}, "Arguments")
        options = _option_rows(self, ctx)
        if len(options) > _FEW_OPTIONS:
            _write_groups(formatter, options, _OPTION_GROUPS, "Other options")
        else:
            _write_groups(formatter, options, {}, "Options")
        _write_examples(formatter, self.name or "")

    def _arguments(self) -> list[Any]:
        return [parameter for parameter in self.params if parameter.param_type_name == "argument"]


def _write_groups(
    formatter: Any, rows: Mapping[str, Row], groups: Mapping[str, str], last_title: str
) -> None:
    """Write rows under their groups' titles, with the second column in line across all groups."""
    ungrouped = dict(rows)
    sections = {}
    for title, names in groups.items():
        sections[title] = [ungrouped.pop(name) for name in names.split() if name in ungrouped]
    sections[last_title] = list(ungrouped.values())

    width = max(len(term) for term, _ in rows.values())
    for title, section in sections.items():
        if section:
            with formatter.section(title):
                formatter.write_dl([(term.ljust(width), text) for term, text in section])


def _write_examples(formatter: Any, name: str) -> None:
    examples = EXAMPLES.get(name)
    if examples:
        with formatter.section("Examples" if len(examples) > 1 else "Example"):
            formatter.write("".join(f"  {line}\n" for line in examples))


def _option_rows(command: Any, ctx: Any) -> dict[str, Row]:
    """Return the row of each option that is not hidden, by the option's long name."""
    rows = {}
    for parameter in command.get_params(ctx):
        if parameter.param_type_name != "option":
            continue
        row = parameter.get_help_record(ctx)
        if row:
            rows[max(parameter.opts, key=len)] = row
    return rows


def _argument_name(argument: Any) -> str:
    """Return a name such as RECIPE, [DIR] or RECIPES..., the same in every version of typer."""
    name = (argument.metavar or argument.name.upper()).strip("[].")
    if argument.nargs == -1:
        name += "..."
    return name if argument.required else f"[{name}]"
