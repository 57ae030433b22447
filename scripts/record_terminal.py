"""Run shell commands, and draw them with their standard output as the README's picture.

python scripts/record_terminal.py docs/terminal.svg "envbuild make . --gpu cpu --port" ...
"""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text


def main(picture: str, *commands: str) -> None:
    console = Console(record=True, width=110, file=io.StringIO())
    for command in commands:
        console.print(Text.assemble(("$ ", "dim"), (command, "bold")))
        env = os.environ | {"FORCE_COLOR": "1"}
        output = subprocess.check_output(command, shell=True, text=True, env=env)
        console.print(Text.from_ansi(output.strip("\n")))
    drawing = console.export_svg(title="", unique_id="terminal")
    # rich would load its font from the web.
    Path(picture).write_text(re.sub(r"(?s)@font-face \{.*?\}\s*", "", drawing))


if __name__ == "__main__":
    main(*sys.argv[1:])
