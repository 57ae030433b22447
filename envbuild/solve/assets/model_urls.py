"""What timm and torchvision download for a model's name, read from their locked sources.

The answer changes between releases. The sources are parsed and never run.
"""

import ast
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from conda_package_streaming.package_streaming import stream_conda_component

_HELPER_DEPTH = 4


@dataclass(frozen=True)
class Weights:
    """A model on the hub, perhaps only one file of it, or else an address for torch's hub."""

    url: str = ""
    hub: str = ""
    hub_file: str = ""


def _sources(package: Path, library: str) -> Iterator[bytes]:
    is_model = re.compile(rf"(^|site-packages/){library}/models/.*\.py$").search
    if package.suffix == ".whl":
        with zipfile.ZipFile(package) as wheel:
            yield from map(wheel.read, sorted(filter(is_model, wheel.namelist())))
        return
    with package.open("rb") as file:
        for archive, member in stream_conda_component(package, file):
            if is_model(member.name) and (content := archive.extractfile(member)):
                yield content.read()


def _modules(package: Path, library: str) -> Iterator[ast.Module]:
    for source in _sources(package, library):
        with warnings.catch_warnings(action="ignore"), suppress(SyntaxError):
            module = ast.parse(source)
            yield module


def _text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _entries(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Of a dictionary's literal, or of a call's keywords."""
    if isinstance(node, ast.Dict):
        keys = map(_text, node.keys)
        yield from ((key, value) for key, value in zip(keys, node.values, strict=True) if key)
    elif isinstance(node, ast.Call):
        yield from ((one.arg, one.value) for one in node.keywords if one.arg)


def _assigned(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if value:
                    yield name, value


def _tables(module: ast.Module, name: str) -> Iterator[tuple[str, ast.expr]]:
    for value in (value for target, value in _assigned(module.body) if target == name):
        yield from _entries(value.args[0] if isinstance(value, ast.Call) and value.args else value)


def torchvision_weights(package: Path) -> dict[str, Weights]:
    """By `ResNet50_Weights.DEFAULT` or `resnet50.DEFAULT`. `resnet50` is `pretrained=True`."""
    found: dict[str, Weights] = {}
    for module in _modules(package, "torchvision"):
        for name, value in _tables(module, "model_urls"):  # before 0.13
            if url := _text(value):
                found |= dict.fromkeys((name, name.removesuffix("_coco")), Weights(url))
        for enum in (node for node in module.body if isinstance(node, ast.ClassDef)):
            for member, value in _assigned(enum.body):
                if url := _text(dict(_entries(value)).get("url")):
                    found[f"{enum.name}.{member}"] = Weights(url)
                elif same := found.get(f"{enum.name}.{getattr(value, 'id', '')}"):
                    found[f"{enum.name}.{member}"] = same
        for function in (node for node in module.body if isinstance(node, ast.FunctionDef)):
            for decorator in function.decorator_list:
                match dict(_entries(decorator)).get("weights"):
                    case ast.Tuple([_, ast.Attribute() as legacy]) if ast.unparse(legacy) in found:
                        found[function.name] = found[ast.unparse(legacy)]
                        owner = ast.unparse(legacy.value)
                        for name in [one for one in found if one.startswith(f"{owner}.")]:
                            found[function.name + name.removeprefix(owner)] = found[name]
    return found


def _settings(
    node: ast.expr, helpers: dict[str, ast.FunctionDef], depth: int = 0
) -> dict[str, str | None]:
    """The texts in one of timm's configurations, over the defaults of the helper that makes it."""
    settings: dict[str, str | None] = {}
    if isinstance(node, ast.Call) and depth < _HELPER_DEPTH:
        if helper := helpers.get(getattr(node.func, "id", "")):
            for inner in ast.walk(helper):
                if isinstance(inner, ast.Call | ast.Dict):
                    made = _settings(inner, helpers, depth + 1)
                    settings |= {key: text for key, text in made.items() if text}
        settings |= {"url": _text(node.args[0])} if node.args else {}
    return settings | {key: _text(value) for key, value in _entries(node)}


def _timm_entry(name: str, settings: dict[str, str | None], *, hub_first: bool) -> Weights | None:
    url, hub = settings.get("url"), settings.get("hf_hub_id") or settings.get("hf_hub")
    if hub and (hub_first or not url):
        hub = hub + name if hub.endswith("/") else hub
        return Weights(hub=hub, hub_file=settings.get("hf_hub_filename") or "")
    return Weights(url) if url else None


def _former_names(module: ast.Module) -> Iterator[tuple[str, str]]:
    for statement in module.body:
        match statement:
            case ast.Expr(ast.Call(ast.Name("register_model_deprecations"), [_, table])):
                yield from ((old, _text(new) or "") for old, new in _entries(table))


def timm_weights(package: Path, *, hub_first: bool) -> dict[str, Weights]:
    """By the names that `create_model` takes. Since 0.8, timm prefers the hub to an address."""
    found: dict[str, Weights] = {}
    for module in _modules(package, "timm"):
        helpers = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
        settled: set[str] = set()
        for key, value in dict(_tables(module, "default_cfgs")).items():
            name, model = key.rstrip("*"), key.partition(".")[0]
            if weights := _timm_entry(name, _settings(value, helpers), hub_first=hub_first):
                found[name] = weights
                # A name without a tag means the tag with a star, or else the first with weights.
                if key == model or (key.endswith("*") and model not in settled):
                    found[model] = weights
                    settled.add(model)
                found.setdefault(model, weights)
        found |= {old: found[new] for old, new in _former_names(module) if new in found}
    return found
