"""Read where a package comes from: a folder, a repository, an archive, or an index."""

import posixpath
import re
from dataclasses import dataclass, replace
from urllib.parse import parse_qs, unquote, urlsplit

from envbuild.core.document import Node, Text, shown
from envbuild.core.errors import InputError
from envbuild.core.secrets import escape_login, remember_source, stable_address
from envbuild.lock.model import MASK, SourceKind
from envbuild.solve.recipe import values

# git's short form of an ssh address, as in git@example.com:team/ops.
_SCP_LIKE = re.compile(r"[\w.-]+@[\w.-]+:")
# A path on Windows.
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")

HASHES = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")


@dataclass(frozen=True)
class Origin:
    """The source that a recipe names for a package."""

    kind: SourceKind
    # A path is relative to the file that holds it.
    address: Text
    rev: str | None = None
    subdir: str | None = None
    # The hashes in an archive's address, such as #sha256=..., each as ALGORITHM:HEX.
    digests: tuple[str, ...] = ()

    @property
    def public_address(self) -> str:
        """Return the address without its credentials, for the recipe's hash."""
        if self.kind not in ("git", "url", "wheels"):
            return self.address
        address = re.sub(r"(?<=://)[^/]*@|\?.*", "", self.address).rstrip("/").removesuffix(".git")
        # The rest of the query may choose the file, as in /download?id=7.
        parameters = stable_address(self.address).partition("?")[2].split("&")
        query = "&".join(word for word in parameters if not word.endswith(f"={MASK}"))
        return f"{address}?{query}" if query and self.kind != "git" else address


def is_address(value: str) -> bool:
    """Return whether the value looks like a path or a URL, and not like a name or a version."""
    starts = value.startswith((".", "/", "~/", "git+"))
    return starts or "://" in value or bool(_SCP_LIKE.match(value) or _DRIVE.match(value))


def path(node: Node) -> Text:
    """Read a path, with forward slashes. Unlike other values, it keeps its Unicode forms."""
    written = values.text(node).strip().replace("\\", "/")
    if not written:
        raise InputError("the path is empty", "Write it like ./ops.", node.where)
    return Text.at(posixpath.normpath(written), node.where)


def subdir(node: Node) -> str | None:
    """Read a folder inside a source. Return None for the source's top folder."""
    folder = path(node)
    if folder.startswith("/") or folder.split("/")[0] == "..":
        cause = f"{shown(folder)} leads out of the source"
        raise InputError(cause, "Give a folder inside it.", node.where)
    return None if folder == "." else str(folder)


def rev(node: Node) -> str:
    """Read a git tag, branch or commit. A commit's hash is put in lower case."""
    name = values.word(node)
    if not re.fullmatch(r"\w[\w./+@-]*", name):
        raise InputError(f"{shown(name)} is not a revision", "Give a tag or a commit.", node.where)
    return name.lower() if re.fullmatch("[0-9A-F]{40}", name) else str(name)


def _split_url(value: Text) -> tuple[Text, dict[str, list[str]]]:
    """Check a URL, and return it apart from the parameters that follow its `#`."""
    address, _, fragment = escape_login(value.strip()).partition("#")
    try:
        scheme = urlsplit(address).scheme.removeprefix("git+")
    except ValueError:
        scheme = ""
    known = scheme in ("http", "https", "ssh", "git", "file") or _SCP_LIKE.match(address)
    if not known or address.startswith("-") or re.search(r"\s", address):
        fix = "Write it like https://example.com/team/ops.git."
        raise InputError(f"{shown(address)} is not an address", fix, value.where)
    remember_source(address)
    return Text.at(address, value.where), parse_qs(fragment)


def _with_subdir(origin: Origin, fragment: dict[str, list[str]]) -> Origin:
    """Add the folder that `#subdirectory=` names, if there is one."""
    if "subdirectory" not in fragment:
        return origin
    folder = Text.at(fragment["subdirectory"][0], origin.address.where)
    return replace(origin, subdir=subdir(folder))


def repository(value: Text) -> Origin:
    """Read a git repository: a path, a URL, or pip's git+URL@REV#subdirectory=DIR."""
    if not ("://" in value or _SCP_LIKE.match(value.removeprefix("git+"))):
        return Origin("git", path(value))
    address, fragment = _split_url(Text.at(value.removeprefix("git+"), value.where))
    url, revision = str(address), None
    if pinned := re.fullmatch(r"([^/]*//[^/]*/[^@]*|[^/@]*@[^/:]*:[^@]*)@(.+)", url):
        url, revision = pinned[1], rev(Text.at(pinned[2], value.where))
    return _with_subdir(Origin("git", Text.at(url, value.where), revision), fragment)


def archive(value: Text) -> Origin:
    """Read the URL of an archive or a wheel, with any hashes that follow its `#`."""
    address, fragment = _split_url(value)
    digests = tuple(f"{name}:{fragment[name][0].lower()}" for name in HASHES if name in fragment)
    return _with_subdir(Origin("url", address, digests=digests), fragment)


def wheel_index(value: Text) -> Origin:
    """Read the URL of an index as pip takes it, or of one page of links."""
    return Origin("wheels", _split_url(value)[0])


def from_address(value: Text) -> Origin:
    """Read an address as a path, a repository or an archive, whichever it looks like."""
    plain = value.partition("#")[0]
    if plain.startswith(("git+", "git:", "ssh:")) or _SCP_LIKE.match(plain):
        return repository(value)
    if "://" not in plain:
        return Origin("path", path(value))
    return repository(value) if re.search(r"\.git(@[^:]+|/)?$", plain) else archive(value)


def name_in(address: str) -> str:
    """Guess a package's name from its address: from `#egg=`, or else from the last part."""
    if egg := re.search(r"[#&]egg=([\w.-]+)", address):
        return egg[1]
    address = escape_login(address)
    if folder := re.search(r"[#&]subdirectory=([^&]+)", address):
        place = folder[1]
    else:
        # Remove the login, the query and the fragment, and then the revision.
        place = re.sub(r"(?<=://)[^/]*@|^[\w.+-]+@(?=[\w.-]+:)|[#?].*", "", address)
        place = place.partition("@")[0]
        # GitHub names an archive for its revision: ops/archive/main.zip.
        place = re.sub(r"/archive/(refs/\w+/)?[^/]+$", "", place)
    last_part = unquote(re.split(r"[/\\:]", place.rstrip("/"))[-1])
    return re.sub(r"(-\d.*|\.git|\.zip|\.tar\.\w+)$", "", last_part)
