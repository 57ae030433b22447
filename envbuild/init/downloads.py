"""Find, without running anything, what a repository's code downloads."""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from envbuild.core.document import Fields, Items, Node, Text
from envbuild.core.errors import InputError, Location
from envbuild.core.secrets import mask_credentials
from envbuild.init.clues import AssetEntry, Clues
from envbuild.init.code import parse_python
from envbuild.init.repository import Repository
from envbuild.init.usage import Usage
from envbuild.solve.recipe.assets import read_assets

_MAY_DOWNLOAD = re.compile(
    r"pretrained|download|_url|hub|weights|lpips|clip\.load|wget|curl|urlretrieve|pipeline|"
    r"SentenceTransformer"
)
_OTHER_CALLS = re.compile(
    r"torch\.hub\.load|clip\.load|open_clip\.create_model\w*|(gdown|wget)\.download\w*|"
    r".*\.(urlretrieve|_?download_url(_to_file)?|download_and_extract_archive)"
)
_RUNS_A_COMMAND = re.compile(r"os\.(system|popen)|subprocess\.\w+")
_DOWNLOADER = re.compile(r"(?<![\w./-])(wget|curl|gdown)(?![\w./-])")
_CHECKPOINT = re.compile(r"://\S+\.(pth|pt|ckpt|safetensors)\b")
# The folders of people's own checkpoints, which look like a name on the hub.
_OWN_FOLDER = re.compile(r"(checkpoint|ckpt|output|weight|model|pretrained|result|exp|path)s?(/|$)")
_WITHOUT_WEIGHTS = re.compile(r"Tokenizer|Processor|Config|FeatureExtractor|Scheduler")
_SMALL_FILES = ("*.json", "*.model", "*.txt")
_LPIPS = {"alex": "alexnet", "vgg": "vgg16", "squeeze": "squeezenet1_1"}


@dataclass(frozen=True)
class _Download:
    where: Location
    call: str
    # None: the code does not name it, or `assets` cannot hold it.
    entry: AssetEntry | None = None


def _argument(call: ast.Call, position: int | None, *names: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((one.value for one in call.keywords if one.arg in names), None)


def _is_off(node: ast.expr | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and not node.value)


class _Module:
    """One file, with the values of the names that have only one in it."""

    def __init__(self, file: str, tree: ast.Module, options: "_Options") -> None:
        self._file, self._options = file, options
        self._nodes = list(ast.walk(tree))
        self._imported: dict[str, str] = {}
        self._values: dict[str, list[ast.expr | None]] = {}
        for node in self._nodes:
            self._learn(node)

    def _learn(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names):
                self._imported |= {one.asname: one.name for one in names if one.asname}
            case ast.ImportFrom(module, names, level):
                origin = "." * (level or 0) + (module or "")
                self._imported |= {one.asname or one.name: f"{origin}.{one.name}" for one in names}
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                self._values.setdefault(name, []).append(value)
            case ast.AugAssign(ast.Name(name)) | ast.For(ast.Name(name)):
                self._values.setdefault(name, []).append(None)
            case ast.arguments():
                named = [*node.posonlyargs, *node.args, *node.kwonlyargs]
                defaults = [*node.defaults, *node.kw_defaults]
                padded = [None] * (len(named) - len(defaults)) + defaults
                for one, default in zip(named, padded, strict=True):
                    self._values.setdefault(one.arg, []).append(default)

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _text(self, node: ast.expr | None) -> str | None:
        """A literal, a name with one literal value or default, or an option's default."""
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                found = {getattr(one, "value", None) for one in self._values.get(name, ())}
                return only if len(found) == 1 and isinstance(only := found.pop(), str) else None
            case ast.Attribute(ast.Name("args" | "opt" | "opts"), name):
                return self._options.defaults.get(name)
        return None

    def _on_hub(self, call: ast.Call, *names: str, files: tuple[str, ...] = ()) -> AssetEntry:
        name = self._text(_argument(call, 0, *names))
        revision = _argument(call, None, "revision")
        if name is None or _OWN_FOLDER.match(name) or (revision and not self._text(revision)):
            return {}
        return {"hf": name, "rev": self._text(revision) or "", "files": files}

    def _timm(self, call: ast.Call) -> AssetEntry | None:
        if _is_off(_argument(call, 1, "pretrained")):
            return None
        name = self._text(_argument(call, 0, "model_name")) or ""
        hosted = re.fullmatch(r"hf[-_]hub:([^@]+)@?(.*)", name)
        return {"hf": hosted[1], "rev": hosted[2]} if hosted else {"timm": name}

    def _torchvision(self, call: ast.Call, function: str) -> AssetEntry | None:
        weights = _argument(call, None, "weights")
        if not _is_off(_argument(call, 0, "pretrained")) and function.islower():
            return {"torchvision": function}
        if weights is None or _is_off(weights):
            return None
        if named := re.search(r"\w+_Weights\.[A-Z]\w+$", self._dotted(weights)):
            return {"torchvision": named[0]}
        text = self._text(weights)
        return {"torchvision": text if "." in text else f"{function}.{text}"} if text else {}

    def _entry(self, call: ast.Call, name: str) -> AssetEntry | None:
        """None if the call downloads nothing, and no entry if it does not say what."""
        owner, _, function = name.rpartition(".")
        if function == "from_pretrained" and not owner.endswith("Embedding"):
            files = _SMALL_FILES if _WITHOUT_WEIGHTS.search(owner.rpartition(".")[2]) else ()
            return self._on_hub(call, "pretrained_model_name_or_path", files=files)
        if name in ("huggingface_hub.hf_hub_download", "huggingface_hub.snapshot_download"):
            if _argument(call, None, "repo_type", "local_dir", "cache_dir", "subfolder"):
                return {}
            file = self._text(_argument(call, 1, "filename"))
            return self._on_hub(call, "repo_id", files=(file,) if file else ())
        if name.startswith("timm.") and function == "create_model":
            return self._timm(call)
        if name.startswith("torchvision.models.") and function.islower():
            return None if function.startswith(("_", "get_")) else self._torchvision(call, function)
        if name == "lpips.LPIPS":
            net = _argument(call, None, "net")
            return {"torchvision": _LPIPS.get((self._text(net) or "") if net else "alex", "")}
        if function == "load_state_dict_from_url" or name.endswith("model_zoo.load_url"):
            place = _argument(call, None, "file_name")
            if not _is_off(_argument(call, 1, "model_dir")) or (place and not self._text(place)):
                return {}
            url = self._text(_argument(call, 0, "url"))
            return {"torch_hub": url or "", "to": self._text(place) or ""}
        is_other = name in ("transformers.pipeline", "sentence_transformers.SentenceTransformer")
        return {} if is_other or _OTHER_CALLS.fullmatch(name) else None

    def downloads(self) -> Iterator[_Download]:
        calls = (node for node in self._nodes if isinstance(node, ast.Call))
        for call in sorted(calls, key=lambda call: call.lineno):
            name, where = self._dotted(call.func), Location(self._file, call.lineno)
            if _RUNS_A_COMMAND.fullmatch(name):
                texts = (str(one.value) for one in ast.walk(call) if isinstance(one, ast.Constant))
                if tool := _DOWNLOADER.search(" ".join(texts)):
                    yield _Download(where, tool[0])
            elif (entry := self._entry(call, name)) is not None:
                yield _Download(where, name.lstrip("."), _if_valid(entry, where))


def _if_valid(entry: AssetEntry, where: Location) -> AssetEntry | None:
    """Without its empty values, and only if a recipe can hold it and it shows no secret."""

    def node(value: str | tuple[str, ...]) -> Node:
        return Text.at(value, where) if isinstance(value, str) else Items(map(node, value))

    entry = {key: value for key, value in entry.items() if value}
    fields = Fields({Text.at(key, where): node(value) for key, value in entry.items()})
    fields.where = where
    try:
        is_public = mask_credentials(str(entry)) == str(entry)
        return entry if read_assets(fields) and is_public else None
    except InputError:
        return None


class _Options:
    def __init__(self, repository: Repository, files: Mapping[str, str]) -> None:
        self._repository, self._files = repository, files

    @cached_property
    def defaults(self) -> dict[str, str]:
        """Of the options of argparse on which the scripts agree."""
        found: dict[str, set[object]] = {}
        for file in filter(self._repository.has, self._files):
            content = self._repository.read(file)
            tree = parse_python(content) if "add_argument" in content else None
            for node in ast.walk(tree) if tree else ():
                match node:
                    case ast.Call(ast.Attribute(_, "add_argument"), [*_, ast.Constant(str(flag))]):
                        default = getattr(_argument(node, None, "default"), "value", None)
                        found.setdefault(flag.lstrip("-").replace("-", "_"), set()).add(default)
        agreed = {name: each.pop() for name, each in found.items() if len(each) == 1}
        return {name: text for name, text in agreed.items() if isinstance(text, str)}


def _downloads(repository: Repository, usage: Usage) -> Iterator[_Download]:
    options = _Options(repository, usage.files)
    for file in repository.matching(r"(?!docs?/|(.*/)?(setup\.py|tests?/)).*\.(py|sh)"):
        if repository.vendored_in(file) and usage.files.get(file) != "":
            continue
        if file.endswith(".sh"):
            for line in repository.lines(file):
                tool = _DOWNLOADER.search(line.partition("#")[0])
                yield from (
                    [_Download(line.where, tool[0])] if tool and _CHECKPOINT.search(line) else ()
                )
        elif _MAY_DOWNLOAD.search(content := repository.read(file)):
            tree = parse_python(content)
            yield from _Module(file, tree, options).downloads() if tree else ()


def _joined(first: AssetEntry, second: AssetEntry) -> AssetEntry:
    """A model's tokenizer and its weights are one asset. No `files` means all that are needed."""
    files = {*first["files"], *second["files"]} if "files" in first and "files" in second else ()
    rest = {key: value for key, value in first.items() if key != "files"}
    return rest | ({"files": tuple(sorted(files))} if files else {})


def add_downloads(repository: Repository, usage: Usage, clues: Clues) -> None:
    """List what a main script loads by name, and report every other download."""
    listed: dict[object, tuple[AssetEntry, Location]] = {}
    others = []
    for download in _downloads(repository, usage):
        entry, where = download.entry, download.where
        kind, source = next(iter(entry.items())) if entry else ("", "")
        if kind == "hf" and (repository.root / str(source).partition("/")[0]).is_dir():
            continue  # a folder of the repository
        if not entry or usage.files.get(where.file) != "":
            others.append(download)
            continue
        place = entry.get("to") or posixpath.basename(str(source).partition("?")[0])
        slot = kind, place if kind == "torch_hub" else source, entry.get("rev")
        first, at = listed.get(slot, (entry, where))
        listed[slot] = _joined(first, entry), at
    clues.assets += listed.values()
    for download in others:
        kind, source = next(iter(download.entry.items())) if download.entry else ("", "")
        if download.entry and not any(one.get(kind) == source for one, _ in clues.assets):
            cause = f"the asset `{kind}: {source}`: no main script is sure to load it"
            clues.left_out(cause, download.where)
        elif not download.entry:
            clues.may_download(download.call, download.where)
