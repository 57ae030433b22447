"""Find what timm and torchvision download for a model's name, in their locked sources.

The answer changes between releases. The sources are parsed and never run.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from conda_package_streaming.package_streaming import stream_conda_component

from envbuild.source.python import syntax
from envbuild.source.python.file import try_parse_python

# How many of timm's functions may lie between a configuration and its defaults.
_HELPER_DEPTH = 4


@dataclass(frozen=True)
class Weights:
    """An address for torch's hub, or a model on Hugging Face's, or one file of such."""

    url: str = ""
    hub: str = ""
    hub_file: str = ""


def _model_sources(package: Path, library: str) -> Iterator[bytes]:
    """Yield each Python file under the library's `models`, from a wheel or a conda package."""
    is_model = re.compile(rf"(^|site-packages/){library}/models/.*\.py$").search
    if package.suffix == ".whl":
        with zipfile.ZipFile(package) as wheel:
            for name in sorted(filter(is_model, wheel.namelist())):
                yield wheel.read(name)
        return
    with package.open("rb") as file:
        for archive, member in stream_conda_component(package, file):
            if is_model(member.name) and (content := archive.extractfile(member)):
                yield content.read()


def _model_modules(package: Path, library: str) -> Iterator[syntax.Module]:
    for source in _model_sources(package, library):
        if file := try_parse_python(source.decode("utf-8-sig", errors="replace")):
            yield file.tree


def _named_values(node: syntax.AST) -> dict[str, syntax.expr]:
    """Return the items of a dictionary's literal, or the keyword arguments of a call."""
    values = {}
    if isinstance(node, syntax.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if name := syntax.string(key):
                values[name] = value
    elif isinstance(node, syntax.Call):
        for keyword in node.keywords:
            if keyword.arg:
                values[keyword.arg] = keyword.value
    return values


def _assignments(statements: Iterable[syntax.stmt]) -> Iterator[tuple[str, syntax.expr]]:
    """Yield the name and the value of each plain assignment."""
    for statement in statements:
        match statement:
            case syntax.Assign([syntax.Name(name)], value):
                yield name, value
            case syntax.AnnAssign(syntax.Name(name), _, syntax.expr() as value):
                yield name, value


def _table(module: syntax.Module, name: str) -> dict[str, syntax.expr]:
    """Return the items of a global dictionary, which may be wrapped: `name = wrap({...})`."""
    items: dict[str, syntax.expr] = {}
    for target, value in _assignments(module.body):
        if target == name:
            literal = value.args[0] if isinstance(value, syntax.Call) and value.args else value
            items |= _named_values(literal)
    return items


def torchvision_weights(package: Path) -> dict[str, Weights]:
    """Return torchvision's weights by every name that they have.

    The names are like `ResNet50_Weights.DEFAULT` and `resnet50.DEFAULT`. `resnet50` alone stands
    for what `pretrained=True` loads.
    """
    weights: dict[str, Weights] = {}
    for module in _model_modules(package, "torchvision"):
        for name, value in _table(module, "model_urls").items():  # before 0.13
            if url := syntax.string(value):
                weights[name] = weights[name.removesuffix("_coco")] = Weights(url)
        for statement in module.body:
            if isinstance(statement, syntax.ClassDef):
                _add_enum_members(weights, statement)
        for statement in module.body:
            if isinstance(statement, syntax.FunctionDef):
                _add_function_names(weights, statement)
    return weights


def _add_enum_members(weights: dict[str, Weights], enum: syntax.ClassDef) -> None:
    """Add members such as `V1 = Weights(url=...)`, and aliases such as `DEFAULT = V1`."""
    for member, value in _assignments(enum.body):
        if url := syntax.string(_named_values(value).get("url")):
            weights[f"{enum.name}.{member}"] = Weights(url)
        elif isinstance(value, syntax.Name) and f"{enum.name}.{value.id}" in weights:
            weights[f"{enum.name}.{member}"] = weights[f"{enum.name}.{value.id}"]


def _add_function_names(weights: dict[str, Weights], function: syntax.FunctionDef) -> None:
    """Add a function's weights under its own name.

    Its decorator names the enum: `weights=("pretrained", ResNet50_Weights.IMAGENET1K_V1)`.
    """
    for decorator in function.decorator_list:
        match _named_values(decorator).get("weights"):
            case syntax.Tuple([_, syntax.Attribute() as pretrained]):
                if syntax.unparse(pretrained) not in weights:
                    continue
                weights[function.name] = weights[syntax.unparse(pretrained)]
                enum = syntax.unparse(pretrained.value)
                members = [name for name in weights if name.startswith(f"{enum}.")]
                for name in members:
                    weights[function.name + name.removeprefix(enum)] = weights[name]


def _timm_settings(
    node: syntax.expr, helpers: dict[str, syntax.FunctionDef], depth: int = 0
) -> dict[str, str | None]:
    """Return the strings in one of timm's configurations, such as `_cfg(url=...)`.

    The function that makes the configuration supplies the defaults.
    """
    settings: dict[str, str | None] = {}
    if isinstance(node, syntax.Call) and depth < _HELPER_DEPTH:
        if isinstance(node.func, syntax.Name) and node.func.id in helpers:
            for inner in syntax.walk(helpers[node.func.id]):
                if isinstance(inner, syntax.Call | syntax.Dict):
                    defaults = _timm_settings(inner, helpers, depth + 1)
                    settings |= {key: text for key, text in defaults.items() if text}
        if node.args:
            settings["url"] = syntax.string(node.args[0])
    for key, value in _named_values(node).items():
        settings[key] = syntax.string(value)
    return settings


def _timm_entry(name: str, settings: dict[str, str | None], *, hub_first: bool) -> Weights | None:
    """Return the weights that a configuration names, if it names any."""
    url, hub = settings.get("url"), settings.get("hf_hub_id") or settings.get("hf_hub")
    if hub and (hub_first or not url):
        if hub.endswith("/"):  # only the owner is given
            hub += name
        return Weights(hub=hub, hub_file=settings.get("hf_hub_filename") or "")
    return Weights(url) if url else None


def _former_names(module: syntax.Module) -> Iterator[tuple[str, str | None]]:
    """Yield each deprecated name of a model with its new one."""
    for statement in module.body:
        match statement:
            case syntax.Expr(syntax.Call(syntax.Name("register_model_deprecations"), [_, table])):
                for old, new in _named_values(table).items():
                    yield old, syntax.string(new)


def timm_weights(package: Path, *, hub_first: bool) -> dict[str, Weights]:
    """Return timm's weights by the names that `create_model` takes.

    `hub_first` is for timm 0.8 and later, which prefers the hub to an address.
    """
    weights: dict[str, Weights] = {}
    for module in _model_modules(package, "timm"):
        helpers = {node.name: node for node in module.body if isinstance(node, syntax.FunctionDef)}
        have_default: set[str] = set()
        for key, value in _table(module, "default_cfgs").items():
            name, model = key.rstrip("*"), key.partition(".")[0]  # a key is MODEL or MODEL.TAG
            entry = _timm_entry(name, _timm_settings(value, helpers), hub_first=hub_first)
            if not entry:
                continue
            weights[name] = entry
            # A name without a tag means the tag with a star, or else the first with weights.
            if key == model or (key.endswith("*") and model not in have_default):
                weights[model] = entry
                have_default.add(model)
            weights.setdefault(model, entry)
        weights |= {old: weights[new] for old, new in _former_names(module) if new in weights}
    return weights
