"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Recipe = Annotated[str, typer.Argument(help="A shipped recipe's name, or a path.")]
Gpus = Annotated[
    list[str] | None,
    typer.Option("--gpu", metavar="NAME", help='A target GPU, such as "RTX 4090" or sm_86.'),
]
Driver = Annotated[
    str | None, typer.Option(metavar="VERSION", help="The target's NVIDIA driver, such as 535.54.")
]
AllowPtx = Annotated[
    bool, typer.Option("--allow-ptx", help="Accept a torch that reaches a GPU only through PTX.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the outputs go.")]
Without = Annotated[
    list[str] | None, typer.Option(metavar="PKG", help="Leave out a package built from source.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source",
        metavar="PKG=PATH",
        help="Take a package from a folder, an archive or a wheel on this machine.",
    ),
]
