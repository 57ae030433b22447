"""Give each source under STAGE a .pyc that is valid at PREFIX, where every file's time is zero.

Run by the environment's own Python, as `compile_sources.py STAGE PREFIX`. The order is sorted
and the process single because marshal's output depends on what it has seen before. That can
include the names in this very file, so renaming a variable here may change the layers' digests.
"""

from __future__ import annotations

import marshal
import os
import struct
import sys
import warnings
from importlib.util import MAGIC_NUMBER, cache_from_source
from types import CodeType
from typing import Any, Iterator

# In this version of marshal's format, a value's bytes do not depend on what comes before it.
WITHOUT_REFERENCES = 2


def follows_addresses(value: object) -> bool:
    """Return whether a value's hash is made from an address, as None's and NaN's are."""
    if isinstance(value, (tuple, frozenset)):
        return any(map(follows_addresses, value))
    return value is None or value is Ellipsis or value != value


def unsteady_sets(code: CodeType) -> Iterator[frozenset[Any]]:
    """Yield the constant sets whose order differs from run to run.

    Before 3.11 such a set is written in hash order, and None's hash is its address.
    """
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from unsteady_sets(constant)
        elif isinstance(constant, frozenset) and follows_addresses(constant):
            yield constant


def dumped(code: CodeType) -> bytes:
    """Marshal code, with the members of any unsteady set in sorted order."""
    sets = list(unsteady_sets(code)) if sys.version_info < (3, 11) else []
    if not sets:
        return marshal.dumps(code)
    content = marshal.dumps(code, WITHOUT_REFERENCES)
    for constant in sets:
        as_written = marshal.dumps(constant, WITHOUT_REFERENCES)
        members = b"".join(sorted(marshal.dumps(one, WITHOUT_REFERENCES) for one in constant))
        content = content.replace(as_written, as_written[: -len(members)] + members)
    if marshal.loads(content) != code:
        raise ValueError("its sets cannot be put in order")
    return content


def bytecode(path: str, cached: str, final_path: str) -> bytes:
    """Return the .pyc of a source. One that its package ships at `cached` only gets a new time."""
    with open(path, "rb") as file:
        source = file.read()
    header = MAGIC_NUMBER + struct.pack("<III", 0, 0, len(source))
    if os.path.exists(cached):
        with open(cached, "rb") as file:
            shipped = file.read()
        if shipped[:8] == header[:8] and shipped[12:16] == header[12:]:
            return header + shipped[16:]
    return header + dumped(compile(source, final_path, "exec", dont_inherit=True))


def main(stage: str, prefix: str) -> None:
    """Write a .pyc beside each source of the standard library and of site-packages."""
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
