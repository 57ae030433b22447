"""The program that ccache puts before a compiler: python shortcuts SETTINGS COMPILER ..."""

import importlib
import os
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    importlib.import_module("shortcuts.choice").main(*sys.argv[1:])
