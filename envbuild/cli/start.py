"""The program's entry point. It imports as little as it can, so that start-up is fast."""

import gc
import io
import os
import sys


def main() -> None:
    """Prepare the interpreter and the standard streams, and run the program."""
    # Imports make many objects and no garbage, which Python would otherwise search again and again.
    gc.set_threshold(300_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    from envbuild.cli.app import run

    try:
        run()
    finally:
        gc.freeze()  # skips the garbage collection at exit
