"""Find the places in a module that need CUDA, and choose how each would change."""

import ast
import re
from collections.abc import Iterator

from envbuild.port.devices.guards import GpuGuards
from envbuild.port.devices.model import CudaSite, DeviceChange
from envbuild.port.devices.rules import CUDA_CALLS, LOADERS, OTHER_FRAMEWORKS, TENSOR_TYPE
from envbuild.port.devices.sharing import is_new
from envbuild.port.devices.strings import DeviceStrings, is_gpu_string
from envbuild.source.python.tree import Tree, label

_BY_HAND = "Put it under `if torch.cuda.is_available():`, and decide what the CPU does instead."
_SUBMODULE = re.compile(r"^torch\.cuda\.(?:memory\.|random\.|streams\.|graphs\.)?")
# Calls whose result is a tensor or one of torch's own modules, if it has a `cuda` method at all.
_TORCH_MAKES = re.compile(
    r"torch\.(?:(?!load$|compile$|\w*Storage$)\w+|nn\.[A-Z]\w+|nn\.functional\.\w+|autograd\.Variable)"
)
_KEEPS_KIND = frozenset(
    """bool clone contiguous detach double eval expand fill_ flatten float half int long permute
    repeat reshape squeeze t to train transpose type unsqueeze view zero_""".split()  # noqa: SIM905
)
# These do not start CUDA.
_LAZY_CALLS = ("nvtx.", "set_rng_state", "set_sync_debug_mode", "is_current_stream_capturing")


class SiteFinder:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._guards = GpuGuards(tree)
        self._devices = DeviceStrings(tree)
        self._foreign = bool(tree.imported & OTHER_FRAMEWORKS) and "torch" not in tree.imported

    def sites(self) -> Iterator[CudaSite]:
        """The sites, outermost first. One that an outer change will guard needs no change."""
        covered: set[ast.AST] = set()
        for node in () if self._foreign else self._tree.nodes:
            if node in covered:
                continue
            if (site := self._site_at(node)) and not self._guards.protect(site.node):
                covered.update(_guarded_by(site.change))
                yield site

    def _site_at(self, node: ast.AST) -> CudaSite | None:
        match node:
            case ast.expr() if is_gpu_string(node):
                return self._device_string(node)
            case ast.Constant("nccl") if self._devices.is_backend(node):
                return _backend(node)
            case ast.Call():
                return self._method(node) or self._call(node)
            case ast.Attribute() | ast.Name() | ast.Constant():
                return self._tensor_type(node)
            case ast.keyword():
                return self._keyword(node)
            case ast.Assert(test) | ast.If(ast.UnaryOp(ast.Not(), test), [*_, ast.Raise()]):
                return _requirement(node) if self._guards.is_probe(test) else None
        return None

    def _device_string(self, node: ast.expr) -> CudaSite | None:
        use = self._devices.use(node)
        parent = self._tree.parent(node)
        call = self._tree.parent(parent) if isinstance(parent, ast.keyword) else parent
        if use is None or (isinstance(call, ast.Call) and self._is_excused_device(call)):
            return None
        cause = f"the device is fixed to {ast.unparse(node)[:60]}"
        return CudaSite(
            node, "cuda-device", cause, DeviceChange("either", node, '"cpu"'), idle=use == "named"
        )

    def _is_excused_device(self, call: ast.Call) -> bool:
        """Making a torch.device never fails; only using it does."""
        if self._tree.qualified(call.func) != "torch.device":
            return False
        match self._tree.parent(call):
            case ast.Compare():
                return True
            case ast.Assign([target]) | ast.AnnAssign(target):
                return self._devices.falls_back(target, call)
        return False

    def _method(self, call: ast.Call) -> CudaSite | None:
        if not isinstance(call.func, ast.Attribute):
            return None
        name, receiver = call.func.attr, call.func.value
        if name == "to" and call.args and (_is_index(call.args[0]) or _is_rank(call.args[0])):
            return _gpu_index(call.args[0])
        if name not in ("cuda", "pin_memory"):
            return None
        cause = f".{name}() fails without a GPU"
        if self._tree.qualified(receiver).partition(".")[0] == "torch" or _is_super(receiver):
            return CudaSite(call, "cuda-method", cause, advice=_BY_HAND)
        needs_copy = not is_new(self._tree, receiver)
        if (
            name == "cuda"
            and self._is_torchs_own(receiver)
            and _same_as_to(call)
            and not needs_copy
        ):
            return CudaSite(call, "cuda-method", cause, DeviceChange("to", call))
        if isinstance(self._tree.parent(call), ast.Expr) and _is_dotted_name(receiver):
            return CudaSite(call, "cuda-method", cause, DeviceChange("statement", call, "None"))
        return CudaSite(
            call,
            "cuda-method",
            cause,
            DeviceChange("or_copy" if needs_copy else "or_receiver", call),
        )

    def _is_torchs_own(self, value: ast.expr) -> bool:
        """Any other object may lack `to`, or do more in its `cuda`."""
        while isinstance(value, ast.Call):
            if function := self._tree.qualified(value.func):
                return bool(_TORCH_MAKES.fullmatch(function))
            if not (isinstance(value.func, ast.Attribute) and value.func.attr in _KEEPS_KIND):
                break
            value = value.func.value
        return False

    def _call(self, call: ast.Call) -> CudaSite | None:
        function = self._tree.qualified(call.func)
        if function in LOADERS:
            return _load(call, function)
        if function == "torch.device" and not self._is_excused_device(call):
            return _numbered_device(call)
        if function.endswith(".init_process_group") and call.args:
            return _backend(call.args[0])
        name, is_cuda = _SUBMODULE.subn("", function)
        if is_cuda and name == "device_count" and _divides(call, self._tree.parent(call)):
            cause = "this divides by the number of GPUs, which is 0 without one"
            return CudaSite(call, "cuda-call", cause, DeviceChange("either", call, "1"), idle=True)
        if not is_cuda or name not in CUDA_CALLS:
            return None
        if name == "device" and [*map(ast.unparse, call.args)] == ["-1"]:
            return None  # a context that does nothing
        cause = f"torch.cuda.{name}() fails without a GPU"
        change = self._cuda_call_change(call, name)
        return CudaSite(
            call, "cuda-call", cause, change, _BY_HAND, idle=name.startswith(_LAZY_CALLS)
        )

    def _cuda_call_change(self, call: ast.Call, name: str) -> DeviceChange | None:
        if name == "device" and call.args and not isinstance(call.args[0], ast.Starred):
            return DeviceChange("either", call, "torch.cuda.device(-1)")
        if name == "current_device" and self._devices.use(call):
            return DeviceChange("either", call, '"cpu"')
        if (cpu := CUDA_CALLS[name]) is None:
            return None
        alone = isinstance(self._tree.parent(call), ast.Expr)
        return DeviceChange("statement" if alone else "either", call, cpu)

    def _tensor_type(self, node: ast.Attribute | ast.Name | ast.Constant) -> CudaSite | None:
        if isinstance(node, ast.Constant):
            name = node.value if isinstance(node.value, str) and self._takes_type(node) else ""
        else:
            name = self._tree.qualified(node) if isinstance(node.ctx, ast.Load) else ""
        if not (match := TENSOR_TYPE.fullmatch(name)) or self._is_only_mentioned(node):
            return None
        cpu = f'"torch.{match[1]}"' if isinstance(node, ast.Constant) else f"torch.{match[1]}"
        parent = self._tree.parent(node)
        made = isinstance(parent, ast.Call) and (parent.func is node or label(parent) == "type")
        change = DeviceChange("either", node, cpu)
        return CudaSite(node, "cuda-tensor-type", f"{name} needs a GPU", change, idle=not made)

    def _takes_type(self, node: ast.Constant) -> bool:
        match self._tree.parent(node):
            case ast.Call(func=named) | ast.Assign([named]):
                return "type" in label(named).lower()
            case ast.keyword(arg=name):
                return name == "dtype"
        return False

    def _is_only_mentioned(self, node: ast.expr) -> bool:
        """In a comparison, an annotation, a key or an isinstance, the type makes no tensor."""
        for child, parent in self._tree.steps_up(node):
            match parent:
                case ast.Compare() | ast.arg():
                    return True
                case ast.Call(ast.Name("isinstance" | "issubclass"), [_, kinds]):
                    return child is kinds
                case ast.AnnAssign(annotation=named) | ast.FunctionDef(returns=named):
                    return child is named
                case ast.Dict(keys):
                    return child in keys
                case ast.Subscript(value) if label(value) in ("Union", "Optional", "Type"):
                    return True
                case ast.Tuple() | ast.List() | ast.Subscript() | ast.BinOp():
                    continue
            break
        return False

    def _keyword(self, keyword: ast.keyword) -> CudaSite | None:
        call, value = self._tree.parent(keyword), keyword.value
        function = self._tree.qualified(call.func) if isinstance(call, ast.Call) else ""
        makes_tensor = function.startswith("torch.") and function.count(".") == 1
        if keyword.arg == "device" and _is_index(value):
            return _gpu_index(value) if makes_tensor or label(call) == "to" else None
        if keyword.arg == "backend":
            return _backend(value)
        if keyword.arg == "pin_memory" and makes_tensor and _is_constant(value, True):
            cause = "pin_memory=True fails without a GPU"
            return CudaSite(value, "cuda-call", cause, DeviceChange("test", value))
        wraps = function.startswith("torch.") and function.endswith(".DistributedDataParallel")
        if keyword.arg == "device_ids" and wraps and isinstance(value, ast.List) and value.elts:
            cause = "DistributedDataParallel refuses device_ids for a model on the CPU"
            return CudaSite(value, "cuda-call", cause, DeviceChange("either", value, "None"))
        return None


def _same_as_to(call: ast.Call) -> bool:
    """Not with a variable: for None, `cuda` moves to the current GPU and `to` does nothing."""
    devices = [*call.args, *(each.value for each in call.keywords if each.arg == "device")]
    fixed = all(_is_index(device) or is_gpu_string(device) for device in devices)
    known = all(each.arg in ("device", "non_blocking", "memory_format") for each in call.keywords)
    return len(devices) < 2 and fixed and known


def _is_dotted_name(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def _requirement(node: ast.stmt) -> CudaSite:
    advice = "If the code after it can run on a CPU, remove it and scan again."
    return CudaSite(node, "cuda-required", "this stops the program without a GPU", advice=advice)


def _guarded_by(change: DeviceChange | None) -> Iterator[ast.AST]:
    if change is None or change.form == "map_location":
        return
    if isinstance(change.node, ast.Call) and change.form in ("to", "or_receiver", "or_copy"):
        arguments: list[ast.AST] = [*change.node.args, *change.node.keywords]
        for argument in arguments:
            if change.form != "to" or getattr(argument, "arg", "device") == "device":
                yield from ast.walk(argument)
    else:
        yield from ast.walk(change.node)


def _load(call: ast.Call, function: str) -> CudaSite | None:
    given = next((each.value for each in call.keywords if each.arg == "map_location"), None)
    given = given or next(iter(call.args[1:]), None)
    hidden = any(isinstance(each, ast.Starred) for each in call.args) or any(
        each.arg is None for each in call.keywords
    )
    if hidden or not (call.args or call.keywords) or (given and not _is_constant(given, None)):
        return None
    change = DeviceChange("either", given, '"cpu"') if given else DeviceChange("map_location", call)
    cause = f"{function} without map_location fails on a CPU if the file was saved from a GPU"
    return CudaSite(call, "load-without-map-location", cause, change, idle=True)


def _numbered_device(call: ast.Call) -> CudaSite | None:
    """torch.device(0) and torch.device("cuda", 0). The CPU takes no index."""
    given = [*call.args, *(each.value for each in call.keywords)]
    if (len(given) == 2 and any(map(is_gpu_string, given))) or (
        len(given) == 1 and _is_index(given[0])
    ):
        change = DeviceChange("either", call, 'torch.device("cpu")')
        return CudaSite(call, "cuda-device", "the device is fixed to a GPU", change, idle=True)
    return None


def _gpu_index(node: ast.expr) -> CudaSite:
    cause = f"the device is fixed to GPU {ast.unparse(node)}"
    return CudaSite(node, "cuda-device", cause, DeviceChange("either", node, '"cpu"'))


def _backend(node: ast.expr) -> CudaSite | None:
    if not (_is_constant(node, "nccl") or label(node) == "NCCL"):
        return None
    change = DeviceChange("either", node, '"gloo"')
    return CudaSite(node, "cuda-call", "the nccl backend needs a GPU", change, idle=True)


def _is_constant(node: ast.expr, value: object) -> bool:
    return (
        isinstance(node, ast.Constant) and type(node.value) is type(value) and node.value == value
    )


def _is_index(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


def _is_rank(node: ast.expr) -> bool:
    """A process's number, which `to` takes for that of a GPU."""
    return _is_dotted_name(node) and label(node).lower() in ("rank", "local_rank", "gpu_id")


def _divides(node: ast.expr, parent: ast.AST | None) -> bool:
    match parent:
        case ast.BinOp(left, ast.Mod() | ast.Div() | ast.FloorDiv(), right) if right is node:
            return not isinstance(left, ast.JoinedStr) and not isinstance(
                getattr(left, "value", 0), str
            )
    return False


def _is_super(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and label(node) == "super"
