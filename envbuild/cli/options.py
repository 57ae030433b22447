"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Recipe = Annotated[str, typer.Argument(help="A recipe file, its folder, or a shipped name.")]
Gpus = Annotated[
    list[str] | None,
    typer.Option("--gpu", metavar="NAME", help='A target GPU, such as "RTX 4090" or sm_86.'),
]
# Like `Gpus`, but for the commands that write a recipe.
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--gpu", metavar="NAME", help="A GPU such as A100, or cpu. Default: this machine's."
    ),
]
Driver = Annotated[
    str | None, typer.Option(metavar="VERSION", help="The target's NVIDIA driver, such as 535.54.")
]
AllowPtx = Annotated[
    bool, typer.Option("--allow-ptx", help="Accept a torch that reaches a GPU only through PTX.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the outputs go.")]
Without = Annotated[
    list[str] | None, typer.Option(metavar="PKG", help="Leave this package out of the build.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source",
        metavar="PKG=PATH",
        help="Take a package from a folder, an archive, a wheel, a git mirror, or conda-forge.",
    ),
]
Engine = Annotated[
    Literal["docker", "host"] | None,
    typer.Option(help="Where to compile and test. Default: Docker if it answers."),
]
Locked = Annotated[bool, typer.Option("--locked", help="Fail if the lock is missing or stale.")]
Offline = Annotated[bool, typer.Option("--offline", help="Use no network.")]
Files = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="DIR", exists=True, file_okay=False, help="Look here for locked files first."
    ),
]
Split = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Cut the bundle into volumes, such as 4G.")
]
Since = Annotated[
    Path | None,
    typer.Option(metavar="OLD", help="Bundle only the files that the bundle OLD lacks."),
]
WheelsOnly = Annotated[
    bool, typer.Option("--wheels-only", help="Bundle only the wheels, for your own Python.")
]
CompiledOnly = Annotated[
    bool,
    typer.Option("--compiled-only", help="Bundle only the compiled wheels, for your own torch."),
]
WithSources = Annotated[
    bool, typer.Option("--with-sources", help="Add sources and compilers, to rebuild offline.")
]
Data = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A folder that the rehearsal may read. It stays unchanged."),
]
TimeLimit = Annotated[
    int | None,
    typer.Option(metavar="SECONDS", min=1, help="End a rehearsal after this time. Default: 600."),
]
Sign = Annotated[
    Path | None,
    typer.Option(metavar="KEY", help="Sign the bundle and pushed wheels with this SSH key."),
]
Wheels = Annotated[
    list[Path] | None,
    typer.Option(
        "--files",
        metavar="DIR",
        exists=True,
        file_okay=False,
        help="Choose among the wheels in this folder, and use no network.",
    ),
]
