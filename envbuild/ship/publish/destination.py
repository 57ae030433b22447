"""Read DEST: a file, told by its suffix, or an image in a registry that it names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from envbuild.core.errors import InputError

FileKind = Literal["archive", "sif", "squashfs"]

_SUFFIXES: dict[str, FileKind] = {
    ".tar": "archive",
    ".sif": "sif",
    ".sqsh": "squashfs",
    ".sqfs": "squashfs",
    ".squashfs": "squashfs",
}
_ARCHIVE_PREFIX = re.compile(r"^(docker|oci)-archive:")
_SCHEME = re.compile(r"^(docker|https?)://", re.IGNORECASE)
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_HOST = re.compile(rf"({_LABEL}(\.{_LABEL})*|\[[0-9a-f:]+\])(:(?P<port>[0-9]{{1,5}}))?")
_NAME_PART = re.compile(r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_LONGEST_NAME = 255
_USAGE = (
    "Name a registry, as in registry.example.com/team/env:v1, or a file that ends in "
    ".tar (for docker load), .sif (Apptainer) or .sqsh (Enroot)."
)


@dataclass(frozen=True)
class Reference:
    """A reference names an image in a registry."""

    host: str
    repository: str
    tag: str
    # True if the user wrote http://, and so wants no TLS.
    plain: bool = False

    def __str__(self) -> str:
        return f"{self.host}/{self.repository}:{self.tag}"


@dataclass(frozen=True)
class ImageFile:
    """A file to write the image to."""

    kind: FileKind
    path: Path

    def __str__(self) -> str:
        return str(self.path)


def parse_destination(typed: str) -> Reference | ImageFile:
    """Parse DEST. A scheme or a prefix decides what it is, and otherwise its suffix does."""
    text = typed.strip()
    scheme = _SCHEME.match(text)
    if scheme:
        return parse_reference(text[scheme.end() :], plain=scheme[1].lower() == "http")
    prefix = _ARCHIVE_PREFIX.match(text)
    if prefix:
        return _parse_file("archive", text[prefix.end() :])
    if "://" in text:
        raise InputError(f"envbuild does not publish to {text.partition('://')[0]}://", _USAGE)
    kind = _SUFFIXES.get(Path(text).suffix.lower())
    if kind is None:
        return parse_reference(text, plain=False)
    # In example.com/env.tar, the first part may be a folder or a registry.
    first, slash, _ = text.partition("/")
    if slash and (_is_host(first) or "@" in first) and not Path(first).is_dir():
        _refuse_credentials(text)
        fix = f"Write ./{text} for the file, or docker://{text} for the image."
        raise InputError(f"{text} could be a file or an image in a registry", fix)
    return _parse_file(kind, text)


def _parse_file(kind: FileKind, text: str) -> ImageFile:
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        raise InputError(f"{text} begins with the home of a user who does not exist") from None
    if path.exists() and not path.is_file():
        raise InputError(f"{path} exists, and is not a file", "Choose another name.")
    return ImageFile(kind, path)


def _is_host(text: str) -> bool:
    """Return whether Docker takes this for a registry: it has a dot or a port, or is localhost."""
    host = _HOST.fullmatch(text.lower())
    if not host or int(host["port"] or 0) > 65535:
        return False
    return "." in text or ":" in text or text.lower() == "localhost"


def _refuse_credentials(text: str) -> None:
    if "@" in text:
        # DEST is not repeated here, since it may hold a password.
        raise InputError(
            "DEST takes no user, password or digest (it has an @)",
            "Store the password with `docker login REGISTRY`, and end DEST with a tag.",
        )


def parse_reference(text: str, *, plain: bool) -> Reference:
    """Parse HOST/REPOSITORY[:TAG], with the limits that registries set on each part."""
    _refuse_credentials(text)
    # Enroot and Pyxis write REGISTRY#IMAGE.
    host, _, name = text.replace("#", "/", 1).rstrip("/").partition("/")
    if not name or not _is_host(host):
        raise InputError(f"{text!r} names neither a registry's image nor a kind of file", _USAGE)
    repository, colon, tag = name.partition(":")
    is_well_formed = all(_NAME_PART.fullmatch(part) for part in repository.split("/"))
    if len(repository) > _LONGEST_NAME or not is_well_formed:
        raise InputError(
            f"{repository!r} cannot be an image's name",
            f"Use up to {_LONGEST_NAME} small letters and digits, joined by . _ - or /.",
        )
    if colon and not _TAG.fullmatch(tag):
        raise InputError(
            f"{tag!r} cannot be a tag",
            "Use up to 128 letters, digits and . _ -, beginning with a letter or a digit.",
        )
    return Reference(host.lower(), repository, tag or "latest", plain)
