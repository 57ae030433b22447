"""Read `assets`: the weights and other files that travel with an environment."""

import posixpath
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote, urlsplit

from envbuild.core.document import Fields, Node, Text, shown
from envbuild.core.errors import InputError, Location
from envbuild.core.files import key_of
from envbuild.core.secrets import escape_login, remember_source, stable_address, without_login
from envbuild.lock.model import HUB_NAME, is_plain_path
from envbuild.solve.recipe import origins, values

Kind = Literal["hf", "timm", "torchvision", "torch_hub", "url", "path"]
# The key that starts an entry, and the keys that may stand beside it.
OPTIONS: dict[Kind, tuple[str, ...]] = {
    "hf": ("rev", "files", "license"),
    "timm": ("license",),
    "torchvision": ("license",),
    "torch_hub": ("to", "sha256", "license"),
    "url": ("to", "sha256", "license"),
    "path": ("to", "license"),
}
ALIASES = {"huggingface": "hf", "revision": "rev", "licence": "license"}
MAX_ASSETS = 500


@dataclass(frozen=True)
class AssetRequest:
    kind: Kind
    # A model's name, an address with its credentials, or a path from the file that holds it.
    source: Text
    # Where the code looks for it: a model's name, or a path.
    name: str
    rev: str | None = None
    files: tuple[str, ...] = ()
    sha256: str | None = None
    license: str | None = None

    @property
    def where(self) -> Location:
        return self.source.where

    @property
    def slot(self) -> tuple[str, str, str | None]:
        """Of two requests with one slot, only one can be in an environment."""
        return "url" if self.kind == "path" else self.kind, self.name, self.rev

    @property
    def meaning(self) -> str:
        """A hash of what decides the files. A new password, or a moved file, changes nothing."""
        source = "" if self.kind == "path" else stable_address(without_login(self.source))
        return key_of(self.kind, source, self.name, self.rev, self.files, self.sha256)


def _model(node: Node, kind: Kind) -> Text:
    example = {"hf": "facebook/dinov2-small", "timm": "resnet18", "torchvision": "resnet50"}[kind]
    if not re.fullmatch(HUB_NAME if kind == "hf" else r"\w[\w.-]*", name := values.word(node)):
        fix = f"Write the name that the code uses, like `{kind}: {example}`."
        raise InputError(f"{shown(name)} is not the name of a model", fix, node.where)
    return name


def _address(node: Node) -> Text:
    address = escape_login(values.text(node).strip()).partition("#")[0]
    try:
        parts = urlsplit(address)
        fits = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fits = False
    if not fits or re.search(r"\s", address):
        fix = "Write it like https://example.org/model.pth. A file on disk goes under `path`."
        raise InputError(f"{shown(address)} is not an address", fix, node.where)
    remember_source(address)
    return Text.at(address, node.where)


def _usual_place(kind: Kind, source: Text) -> str:
    if kind == "path":
        return source if is_plain_path(source) and source[0] != "~" else posixpath.basename(source)
    last = posixpath.basename(urlsplit(source).path)
    return last if kind == "torch_hub" else unquote(last)  # torch leaves the escapes in


def _place(kind: Kind, source: Text, given: Node | None) -> str:
    place = _usual_place(kind, source)
    if given is not None:
        is_folder = values.text(given).strip().endswith(("/", "\\"))
        inner = posixpath.basename(place) if is_folder and kind != "path" else "."
        place = posixpath.normpath(posixpath.join(origins.path(given), inner))
    if given is None and not is_plain_path(place):
        fix = "Add `to`, with the name under which the code opens the file."
        raise InputError(f"{shown(source)} does not end in a file's name", fix, source.where)
    if given is not None and (not is_plain_path(place) or place.startswith("~")):
        fix = "Give a path from the project's top folder, like checkpoints/model.pth."
        raise InputError(f"{shown(place)} is not a place inside the project", fix, given.where)
    return str(place)


def _sha256(node: Node) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest := values.word(node).lower()):
        fix = "Give the 64 characters that `sha256sum FILE` prints."
        raise InputError(f"{shown(digest)} is not a sha256", fix, node.where)
    return digest


def _revision(node: Node) -> str:
    if not is_plain_path(name := origins.rev(node)):
        raise InputError(f"{shown(name)} is not a revision", "Give a tag or a commit.", node.where)
    return name


def _fields(node: Node) -> dict[str, Node]:
    if isinstance(node, Text) and origins.is_address(node):
        return {"url" if "://" in node else "path": node}
    known = dict.fromkeys((*OPTIONS, *(key for keys in OPTIONS.values() for key in keys)))
    fields = values.keyed(values.mapping(node, "- hf: facebook/dinov2-small"), known, ALIASES)
    return {str(key): value for key, value in fields.items()}


def _request(node: Node) -> AssetRequest:
    fields = _fields(node)
    if len(kinds := [kind for kind in OPTIONS if kind in fields]) != 1:
        fix = f"Start each asset with a dash and one of {', '.join(OPTIONS)}."
        cause = (
            f"this asset has both {' and '.join(kinds)}" if kinds else "this asset has no source"
        )
        raise InputError(cause, fix, node.where)
    source = fields.pop(kind := kinds[0])
    for key, value in fields.items():
        if key not in OPTIONS[kind]:
            fix = f"The keys beside `{kind}` are {', '.join(OPTIONS[kind])}."
            raise InputError(f"`{key}` does not go with `{kind}`", fix, value.where)
    fields = {key: value for key, value in fields.items() if value != ""}
    if "to" in OPTIONS[kind]:
        source = origins.path(source) if kind == "path" else _address(source)
        name = _place(kind, source, fields.get("to"))
    else:
        name = str(source := _model(source, kind))
    rev = _revision(fields["rev"]) if "rev" in fields else None
    return AssetRequest(
        kind,
        source,
        name,
        rev=None if rev == "main" else rev,
        files=tuple(sorted(map(str, values.words(fields["files"])))) if "files" in fields else (),
        sha256=_sha256(fields["sha256"]) if "sha256" in fields else None,
        license=values.prose(fields["license"]) if "license" in fields else None,
    )


def read_assets(node: Node) -> tuple[AssetRequest, ...]:
    entries = [] if node == Fields() else values.items(node)
    if len(entries) > MAX_ASSETS:
        fix = "Name a folder under `path`, or one archive."
        raise InputError(f"the file lists more than {MAX_ASSETS} assets", fix, node.where)
    found: dict[object, AssetRequest] = {}
    for request in map(_request, entries):
        if (first := found.setdefault(request.slot, request)) is not request:
            cause = f"{request.name} is given twice, first on line {first.where.line}"
            raise InputError(cause, "Keep one of the two.", request.where)
    return tuple(found.values())


def joined(*lists: tuple[AssetRequest, ...] | None) -> tuple[AssetRequest, ...]:
    """A later request takes the place of an earlier one for the same model or path."""
    return tuple({request.slot: request for each in lists for request in each or ()}.values())
