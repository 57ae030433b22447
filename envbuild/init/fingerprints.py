"""Notice that a file which `init` read asks for other packages now."""

import hashlib
from pathlib import Path

from envbuild.core import text

_DOCUMENT_SUFFIXES = (".md", ".rst")


def fingerprint(file: Path) -> str:
    """Return a short checksum of the lines that may name a package, or "" if the file is gone.

    Of a README only the install commands count, so that a new paragraph changes nothing. Recipes
    store the result, so the way in which it is computed must not change.
    """
    if not file.is_file():
        return ""
    is_document = file.suffix.lower() in _DOCUMENT_SUFFIXES or file.name.lower() == "readme"
    digest = hashlib.sha256()
    for line in text.read(file).text.replace("\\\n", " ").splitlines():
        words = line.split()
        if not words or words[0].startswith("#"):
            continue
        if "install" in words or not is_document:
            digest.update(ascii(words).encode())
    return digest.hexdigest()[:8]
