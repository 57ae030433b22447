"""Test the environment that runs this file: `python smoke.py --help`."""

import importlib
import os
import sys

if __name__ == "__main__":
    folder = os.path.dirname(os.path.realpath(__file__))
    # The probe leaves no file beside itself, and no folder beside it may be imported by accident.
    search_path = [entry for entry in sys.path if entry != folder]
    no_bytecode = sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [folder, *search_path], True
    program = importlib.import_module("envbuild_probe.main")
    sys.path, sys.dont_write_bytecode = search_path, no_bytecode
    sys.exit(program.main(folder))
