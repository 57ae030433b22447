"""Give each source under STAGE a .pyc that is valid at PREFIX, where every file's time is zero.

Run by the environment's own Python, as `compile_sources.py STAGE PREFIX`. The order is sorted
and the process single because marshal's output depends on what it has seen before.
"""

import marshal
import os
import struct
import sys
import warnings
from importlib.util import MAGIC_NUMBER, cache_from_source


def bytecode(path: str, cached: str, final_path: str) -> bytes:
    with open(path, "rb") as file:
        source = file.read()
    header = MAGIC_NUMBER + struct.pack("<III", 0, 0, len(source))
    if os.path.exists(cached):
        with open(cached, "rb") as file:
            shipped = file.read()
        if shipped[:8] == header[:8] and shipped[12:16] == header[12:]:
            return header + shipped[16:]
    return header + marshal.dumps(compile(source, final_path, "exec", dont_inherit=True))


def main(stage: str, prefix: str) -> None:
    warnings.simplefilter("ignore")
    library = os.path.join(stage, "lib", "python{}.{}".format(*sys.version_info))
    sources = (os.path.join(top, name) for top, _, names in os.walk(library) for name in names)
    for path in sorted(path for path in sources if path.endswith(".py")):
        if os.path.islink(path):
            continue
        cached = cache_from_source(path)
        try:
            content = bytecode(path, cached, prefix + path[len(stage) :])
        except (SyntaxError, ValueError, RecursionError):
            continue  # templates, and tests of other Pythons
        os.makedirs(os.path.dirname(cached), exist_ok=True)
        with open(cached + ".new", "wb") as file:
            file.write(content)
        os.replace(cached + ".new", cached)


if __name__ == "__main__":
    main(*sys.argv[1:])
