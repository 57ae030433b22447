"""The program's first steps, which load as little as they can."""

import gc
import io
import sys


def _repeated_make() -> bool:
    if sys.argv[1:2] != ["make"] or sys.platform != "linux":
        return False
    from envbuild.pipeline.shortcut import recall

    if not (recalled := recall(sys.argv[1:])):
        return False
    names, output = recalled
    for name in names:
        print(f"  {name} is up to date", file=sys.stderr)
    try:
        print(output, end="", flush=True)
    except BrokenPipeError:  # as after `| head`
        sys.stdout = io.StringIO()
        sys.exit(1)
    return True


def main() -> None:
    # Imports make many objects and no garbage, which Python would otherwise search again and again.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if _repeated_make():
        return
    from envbuild.cli.app import run

    try:
        run()
    finally:
        gc.freeze()  # spares the last search, at exit
