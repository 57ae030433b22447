"""Find, without running anything, what a repository's code downloads."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from envbuild.core.document import Fields, Items, Text
from envbuild.core.errors import InputError, Location
from envbuild.core.secrets import mask_credentials
from envbuild.init.claims import AssetEntry, Claim, DownloadingCall
from envbuild.init.repository import Repository
from envbuild.solve.recipe.assets import read_assets
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile, try_parse_python
from envbuild.source.python.syntax import argument

_FILES = r"(?!docs?/|(.*/)?(setup\.py|tests?/)).*\.(py|sh)"
# A file with none of these words is not parsed.
_MAY_DOWNLOAD = re.compile(
    r"pretrained|download|_url|hub|weights|lpips|clip\.load|wget|curl|urlretrieve|pipeline|"
    r"SentenceTransformer"
)
# The functions whose downloads `assets` cannot list.
_OTHER_DOWNLOADERS = re.compile(
    r"torch\.hub\.load|clip\.load|open_clip\.create_model\w*|(gdown|wget)\.download\w*|"
    r".*\.(urlretrieve|_?download_url(_to_file)?|download_and_extract_archive)|"
    r"transformers\.pipeline|sentence_transformers\.SentenceTransformer"
)
_HUB_DOWNLOADERS = ("huggingface_hub.hf_hub_download", "huggingface_hub.snapshot_download")
_RUNS_A_COMMAND = re.compile(r"os\.(system|popen)|subprocess\.\w+")
_DOWNLOADING_PROGRAM = re.compile(r"(?<![\w./-])(wget|curl|gdown)(?![\w./-])")
_CHECKPOINT_URL = re.compile(r"://\S+\.(pth|pt|ckpt|safetensors)\b")
# The folders of people's own checkpoints, which look like a name on the hub.
_OWN_FOLDER = re.compile(r"(checkpoint|ckpt|output|weight|model|pretrained|result|exp|path)s?(/|$)")
_LOADS_NO_WEIGHTS = re.compile(r"Tokenizer|Processor|Config|FeatureExtractor|Scheduler")
_SMALL_FILES = ("*.json", "*.model", "*.txt")
_LPIPS_BACKBONES = {"alex": "alexnet", "vgg": "vgg16", "squeeze": "squeezenet1_1"}


def read_downloads(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim each call that downloads something, with its entry for `assets` where it has one."""
    options = _ScriptOptions(repository)
    for name in repository.matching(_FILES):
        is_required = name in repository.usage.required_files
        if repository.checkout.vendored_in(name) and not is_required:
            continue
        if name.endswith(".sh"):
            yield from _checkpoint_downloads(repository, name)
        elif _MAY_DOWNLOAD.search(repository.read(name)):
            yield from _python_downloads(repository, name, options)


def _checkpoint_downloads(repository: Repository, script: str) -> Iterator[Claim]:
    for line in repository.lines(script):
        program = _DOWNLOADING_PROGRAM.search(line.partition("#")[0])
        if program and _CHECKPOINT_URL.search(line):
            yield Claim(program[0], DownloadingCall(None, is_required=False), line.where)


def _python_downloads(
    repository: Repository, name: str, options: "_ScriptOptions"
) -> Iterator[Claim]:
    """Yield a claim for each call in a Python file that downloads something."""
    file = try_parse_python(repository.read(name))
    if file is None:
        return
    is_required = name in repository.usage.required_files
    recogniser = _DownloadRecogniser(file, options)
    for call in sorted(file.calls(), key=lambda call: call.lineno):
        function, where = recogniser.dotted_name(call.func), Location(name, call.lineno)
        if _RUNS_A_COMMAND.fullmatch(function):
            if program := _DOWNLOADING_PROGRAM.search(" ".join(syntax.strings_in(call))):
                yield Claim(program[0], DownloadingCall(None, is_required), where)
            continue
        for entry in recogniser.assets_of(call, function):
            valid = _valid_entry(entry, where)
            if not (valid and _names_own_folder(repository, valid)):
                yield Claim(function.lstrip("."), DownloadingCall(valid, is_required), where)


def _names_own_folder(repository: Repository, entry: AssetEntry) -> bool:
    """Return whether what looks like a model on the hub is a folder of the repository."""
    return "hf" in entry and (repository.root / str(entry["hf"]).partition("/")[0]).is_dir()


def _valid_entry(entry: AssetEntry, where: Location) -> AssetEntry | None:
    """Return the entry without its empty values, if a recipe can hold it and it has no secret."""
    entry = {key: value for key, value in entry.items() if value}
    if mask_credentials(str(entry)) != str(entry):
        return None
    fields = Fields()
    fields.where = where
    for key, value in entry.items():
        if isinstance(value, str):
            fields[Text.at(key, where)] = Text.at(value, where)
        else:
            fields[Text.at(key, where)] = Items(Text.at(item, where) for item in value)
    try:
        return entry if read_assets(fields) else None
    except InputError:
        return None


def _is_off(node: syntax.expr | None) -> bool:
    """Return whether an argument is absent, or a literal such as False or None."""
    return node is None or (isinstance(node, syntax.Constant) and not node.value)


class _ScriptOptions:
    """The argparse options of a project's scripts. They are read only if a download needs one."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def default_of(self, option: str) -> str | None:
        """Return an option's default, if it is a string and all the scripts agree on it."""
        defaults = self._defaults.get(option, set())
        return next(iter(defaults)) if len(defaults) == 1 else None

    @cached_property
    def _defaults(self) -> dict[str, set[str | None]]:
        defaults: dict[str, set[str | None]] = {}
        for call in self._add_argument_calls():
            if flag := syntax.string(call.args[-1]):
                default = syntax.string(argument(call, None, "default"))
                defaults.setdefault(flag.lstrip("-").replace("-", "_"), set()).add(default)
        return defaults

    def _add_argument_calls(self) -> Iterator[syntax.Call]:
        repository = self._repository
        for name in repository.usage.reached_files:
            if name not in repository.files or "add_argument" not in repository.read(name):
                continue
            file = try_parse_python(repository.read(name))
            for call in file.calls() if file else ():
                if call.args and syntax.last_name(call.func) == "add_argument":
                    yield call


class _DownloadRecogniser:
    """Recognises the calls of one file that download weights.

    Its methods return None for a call that downloads nothing, and an empty or incomplete entry for
    one that does not say what it downloads.
    """

    def __init__(self, file: PythonFile, options: _ScriptOptions) -> None:
        self._file = file
        self._options = options

    def dotted_name(self, node: syntax.expr) -> str:
        """Return a name's meaning through the imports, or else the name as it is written."""
        if qualified := self._file.qualified_name(node):
            return qualified
        root, attributes = syntax.split_attributes(node)
        return ".".join([syntax.last_name(root), *attributes])

    def assets_of(self, call: syntax.Call, name: str) -> list[AssetEntry]:
        """Return the entries for what a call of the function `name` may download."""
        if name == "lpips.LPIPS":
            return [{"torchvision": backbone} for backbone in self._lpips_backbones(call)] or [{}]
        entry = self._asset_of(call, name)
        return [] if entry is None else [entry]

    def _lpips_backbones(self, call: syntax.Call) -> list[str]:
        """Return the network that the call names. If that is a variable, ask the whole file."""
        net = argument(call, None, "net")
        chosen = self._string(net) if net else "alex"
        named = {chosen} if chosen else set(syntax.strings_in(self._file.tree))
        return [backbone for name, backbone in _LPIPS_BACKBONES.items() if name in named]

    def _asset_of(self, call: syntax.Call, name: str) -> AssetEntry | None:
        owner, _, function = name.rpartition(".")
        if function == "from_pretrained" and not owner.endswith("Embedding"):
            files = _SMALL_FILES if _LOADS_NO_WEIGHTS.search(owner.rpartition(".")[2]) else ()
            return self._hub_model(call, "pretrained_model_name_or_path", files)
        if name in _HUB_DOWNLOADERS:
            return self._hub_files(call)
        if name.startswith("timm.") and function == "create_model":
            return self._timm_model(call)
        if name.startswith("torchvision.models.") and function.islower():
            return self._torchvision_model(call, function)
        if function == "load_state_dict_from_url" or name.endswith("model_zoo.load_url"):
            return self._torch_hub_file(call)
        return {} if _OTHER_DOWNLOADERS.fullmatch(name) else None

    def _string(self, node: syntax.expr | None) -> str:
        """Return the value of a constant or the default of `args.name`, or "" if it is unknown."""
        match node:
            case syntax.Attribute(syntax.Name("args" | "opt" | "opts"), option):
                return self._options.default_of(option) or ""
        return self._file.constant_string(node) or ""

    def _hub_model(self, call: syntax.Call, parameter: str, files: tuple[str, ...]) -> AssetEntry:
        name = self._string(argument(call, 0, parameter))
        revision = argument(call, None, "revision")
        if not name or _OWN_FOLDER.match(name) or (revision and not self._string(revision)):
            return {}
        return {"hf": name, "rev": self._string(revision), "files": files}

    def _hub_files(self, call: syntax.Call) -> AssetEntry:
        # With any of these, the code would not look where the asset is put.
        if argument(call, None, "repo_type", "local_dir", "cache_dir", "subfolder"):
            return {}
        file = self._string(argument(call, 1, "filename"))
        return self._hub_model(call, "repo_id", (file,) if file else ())

    def _timm_model(self, call: syntax.Call) -> AssetEntry | None:
        if _is_off(argument(call, 1, "pretrained")):
            return None
        name = self._string(argument(call, 0, "model_name"))
        if on_hub := re.fullmatch(r"hf[-_]hub:([^@]+)@?(.*)", name):
            return {"hf": on_hub[1], "rev": on_hub[2]}
        return {"timm": name}

    def _torchvision_model(self, call: syntax.Call, function: str) -> AssetEntry | None:
        if function.startswith(("_", "get_")):
            return None
        if not _is_off(argument(call, 0, "pretrained")):
            return {"torchvision": function}
        weights = argument(call, None, "weights")
        if weights is None or _is_off(weights):
            return None
        if member := re.search(r"\w+_Weights\.[A-Z]\w+$", self.dotted_name(weights)):
            return {"torchvision": member[0]}
        name = self._string(weights)
        if not name:
            return {}
        return {"torchvision": name if "." in name else f"{function}.{name}"}

    def _torch_hub_file(self, call: syntax.Call) -> AssetEntry:
        file_name = argument(call, None, "file_name")
        has_own_folder = not _is_off(argument(call, 1, "model_dir"))
        if has_own_folder or (file_name and not self._string(file_name)):
            return {}
        return {"torch_hub": self._string(argument(call, 0, "url")), "to": self._string(file_name)}
