"""Read `assets`: the weights and other files that travel with an environment."""

import posixpath
import re
from dataclasses import dataclass
from itertools import chain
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
    """One entry of a recipe's `assets`."""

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
        """Return the place that it takes. Two requests cannot share one."""
        # A download and a file on disk are both placed inside the project.
        kind = "url" if self.kind == "path" else self.kind
        return kind, self.name, self.rev

    @property
    def meaning(self) -> str:
        """Hash what decides the files. A new password, or a moved file, changes nothing."""
        source = "" if self.kind == "path" else stable_address(without_login(self.source))
        return key_of(self.kind, source, self.name, self.rev, self.files, self.sha256)


def _model_name(node: Node, kind: Kind) -> Text:
    example = {"hf": "facebook/dinov2-small", "timm": "resnet18", "torchvision": "resnet50"}[kind]
    name = values.word(node)
    if not re.fullmatch(HUB_NAME if kind == "hf" else r"\w[\w.-]*", name):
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
    """Return the path under which the code finds the asset if the entry has no `to`."""
    if kind == "path":
        return source if is_plain_path(source) and source[0] != "~" else posixpath.basename(source)
    last = posixpath.basename(urlsplit(source).path)
    return last if kind == "torch_hub" else unquote(last)  # torch leaves the escapes in


def _place(kind: Kind, source: Text, to: Node | None) -> str:
    """Return the path under which the code finds the asset. `to` is the value of that key."""
    usual = _usual_place(kind, source)
    if to is None:
        if not is_plain_path(usual):
            fix = "Add `to`, with the name under which the code opens the file."
            raise InputError(f"{shown(source)} does not end in a file's name", fix, source.where)
        return str(usual)
    place = str(origins.path(to))
    names_folder = values.text(to).strip().endswith(("/", "\\"))
    if names_folder and kind != "path":
        place = posixpath.normpath(posixpath.join(place, posixpath.basename(usual)))
    if not is_plain_path(place) or place.startswith("~"):
        fix = "Give a path from the project's top folder, like checkpoints/model.pth."
        raise InputError(f"{shown(place)} is not a place inside the project", fix, to.where)
    return place


def _sha256(node: Node) -> str:
    digest = values.word(node).lower()
    if not re.fullmatch("[0-9a-f]{64}", digest):
        fix = "Give the 64 characters that `sha256sum FILE` prints."
        raise InputError(f"{shown(digest)} is not a sha256", fix, node.where)
    return digest


def _revision(node: Node) -> str:
    name = origins.rev(node)
    if not is_plain_path(name):
        raise InputError(f"{shown(name)} is not a revision", "Give a tag or a commit.", node.where)
    return name


def _fields(node: Node) -> dict[str, Node]:
    """Return the keys and values of one entry. An address alone stands for `url` or `path`."""
    if isinstance(node, Text) and origins.is_address(node):
        return {"url" if "://" in node else "path": node}
    known = dict.fromkeys((*OPTIONS, *chain.from_iterable(OPTIONS.values())))
    fields = values.keyed(values.mapping(node, "- hf: facebook/dinov2-small"), known, ALIASES)
    return {str(key): value for key, value in fields.items()}


def _kind_of(fields: dict[str, Node], where: Location) -> Kind:
    """Return the one key that names the entry's source, and check that the others go with it."""
    kinds = [kind for kind in OPTIONS if kind in fields]
    fix = f"Start each asset with a dash and one of {', '.join(OPTIONS)}."
    if not kinds:
        raise InputError("this asset has no source", fix, where)
    if len(kinds) > 1:
        raise InputError(f"this asset has both {' and '.join(kinds)}", fix, where)
    kind = kinds[0]
    for key, value in fields.items():
        if key != kind and key not in OPTIONS[kind]:
            fix = f"The keys beside `{kind}` are {', '.join(OPTIONS[kind])}."
            raise InputError(f"`{key}` does not go with `{kind}`", fix, value.where)
    return kind


def _request(node: Node) -> AssetRequest:
    """Read one entry of `assets`."""
    fields = _fields(node)
    kind = _kind_of(fields, node.where)
    options = {key: value for key, value in fields.items() if value != ""}
    if "to" in OPTIONS[kind]:
        source = origins.path(fields[kind]) if kind == "path" else _address(fields[kind])
        name = _place(kind, source, options.get("to"))
    else:
        source = _model_name(fields[kind], kind)
        name = str(source)
    rev = _revision(options["rev"]) if "rev" in options else None
    return AssetRequest(
        kind,
        source,
        name,
        rev=None if rev == "main" else rev,
        files=tuple(sorted(map(str, values.words(options.get("files", Text()))))),
        sha256=_sha256(options["sha256"]) if "sha256" in options else None,
        license=values.prose(options["license"]) if "license" in options else None,
    )


def read_assets(node: Node) -> tuple[AssetRequest, ...]:
    """Read the value of `assets`."""
    entries = [] if node == Fields() else values.items(node)
    if len(entries) > MAX_ASSETS:
        fix = "Name a folder under `path`, or one archive."
        raise InputError(f"the file lists more than {MAX_ASSETS} assets", fix, node.where)
    by_slot: dict[object, AssetRequest] = {}
    for entry in entries:
        request = _request(entry)
        if first := by_slot.get(request.slot):
            cause = f"{request.name} is given twice, first on line {first.where.line}"
            raise InputError(cause, "Keep one of the two.", request.where)
        by_slot[request.slot] = request
    return tuple(by_slot.values())


def merge_assets(
    inherited: tuple[AssetRequest, ...], own: tuple[AssetRequest, ...]
) -> tuple[AssetRequest, ...]:
    """Join two lists. An own request replaces an inherited one for the same model or path."""
    return tuple({request.slot: request for request in (*inherited, *own)}.values())
