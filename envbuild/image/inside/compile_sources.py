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
from types import CodeType


def follows_addresses(value: object, in_set: bool = False) -> bool:
    """Before 3.11 a constant set is written in hash order, and None's hash is its address."""
    if isinstance(value, CodeType):
        return any(follows_addresses(constant) for constant in value.co_consts)
    if isinstance(value, (tuple, frozenset)):
        in_set = in_set or isinstance(value, frozenset)
        return any(follows_addresses(member, in_set) for member in value)
    return in_set and (value is None or value is Ellipsis or value != value)


def bytecode(path: str, cached: str, final_path: str) -> bytes:
    with open(path, "rb") as file:
        source = file.read()
    header = MAGIC_NUMBER + struct.pack("<III", 0, 0, len(source))
    if os.path.exists(cached):
        with open(cached, "rb") as file:
            shipped = file.read()
        if shipped[:8] == header[:8] and shipped[12:16] == header[12:]:
            return header + shipped[16:]
    code = compile(source, final_path, "exec", dont_inherit=True)
    if sys.version_info < (3, 11) and follows_addresses(code):
        raise ValueError("its bytecode would differ from run to run")
    return header + marshal.dumps(code)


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
            continue  # mostly templates, and tests of other Pythons
        os.makedirs(os.path.dirname(cached), exist_ok=True)
        with open(cached + ".new", "wb") as file:
            file.write(content)
        os.replace(cached + ".new", cached)


if __name__ == "__main__":
    main(*sys.argv[1:])
