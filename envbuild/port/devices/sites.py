"""Find the places in a file that need CUDA, and choose how each would change."""

import re
from collections.abc import Iterator

from envbuild.port.devices.guards import GpuGuards
from envbuild.port.devices.model import CudaSite, DeviceChange
from envbuild.port.devices.names import imported_packages, label, resolve
from envbuild.port.devices.rules import (
    CHECKPOINT_LOADERS,
    CUDA_CALLS,
    OTHER_FRAMEWORKS,
    TENSOR_TYPE,
)
from envbuild.port.devices.sharing import is_new
from envbuild.port.devices.strings import DeviceStrings, is_gpu_string
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

_BY_HAND = "Put it under `if torch.cuda.is_available():`, and decide what the CPU does instead."
# torch.cuda offers the functions of these submodules under its own name too.
_CUDA_MODULE = re.compile(r"torch\.cuda\.(?:memory\.|random\.|streams\.|graphs\.)?")
# Calls whose result is a tensor or one of torch's own modules, if it has a `cuda` method at all.
_MAKES_TORCH_OBJECT = re.compile(
    r"torch\.(?:(?!load$|compile$|\w*Storage$)\w+|nn\.[A-Z]\w+|nn\.functional\.\w+|autograd\.Variable)"
)
# Methods that return a tensor for a tensor, and a module for a module.
_KEEPS_KIND = frozenset(
    """bool clone contiguous detach double eval expand fill_ flatten float half int long permute
    repeat reshape squeeze t to train transpose type unsqueeze view zero_""".split()  # noqa: SIM905
)
_CALLS_THAT_LEAVE_CUDA_IDLE = (
    "nvtx.",
    "set_rng_state",
    "set_sync_debug_mode",
    "is_current_stream_capturing",
)


class SiteFinder:
    """This applies the rules of `envbuild scan` to each node of one file."""

    def __init__(self, file: PythonFile) -> None:
        self._file = file
        self._guards = GpuGuards(file)
        self._devices = DeviceStrings(file)

    def sites(self) -> Iterator[CudaSite]:
        """Yield the sites, outermost first, except those that an outer site's change will guard."""
        packages = imported_packages(self._file)
        if packages & OTHER_FRAMEWORKS and "torch" not in packages:
            return
        guarded: set[syntax.AST] = set()
        for node in self._file.nodes:
            if node in guarded:
                continue
            site = self._site_at(node)
            if site and not self._guards.protect(site.node):
                guarded.update(_nodes_guarded_by(site.change))
                yield site

    def _site_at(self, node: syntax.AST) -> CudaSite | None:
        """Apply the rules that fit this kind of node."""
        match node:
            case syntax.expr() if is_gpu_string(node):
                return self._device_string_site(node)
            case syntax.Constant("nccl") if self._devices.is_backend(node):
                return _backend_site(node)
            case syntax.Call():
                return self._method_site(node) or self._function_site(node)
            case syntax.Attribute() | syntax.Name() | syntax.Constant():
                return self._tensor_type_site(node)
            case syntax.keyword():
                return self._keyword_site(node)
            case syntax.Assert(test):
                return self._requirement_site(node, test)
            case syntax.If(syntax.UnaryOp(syntax.Not(), test), [*_, syntax.Raise()]):
                return self._requirement_site(node, test)
        return None

    def _requirement_site(self, statement: syntax.stmt, test: syntax.expr) -> CudaSite | None:
        """Check a statement that raises unless `test` holds."""
        if not self._guards.is_probe(test):
            return None
        cause = "this stops the program without a GPU"
        advice = "If the code after it can run on a CPU, remove it and scan again."
        return CudaSite(statement, "cuda-required", cause, advice=advice)

    def _device_string_site(self, node: syntax.expr) -> CudaSite | None:
        """Check a string such as "cuda:0"."""
        use = self._devices.use(node)
        call = self._file.call_taking(node)
        if use is None or (call and self._is_harmless_device(call)):
            return None
        cause = f"the device is fixed to {syntax.unparse(node)[:60]}"
        change = DeviceChange("either", node, '"cpu"')
        return CudaSite(node, "cuda-device", cause, change, leaves_cuda_idle=use == "named")

    def _is_harmless_device(self, call: syntax.Call) -> bool:
        """Return whether a call makes a torch.device that is only compared, or later replaced.

        Making a torch.device never fails; only using it does.
        """
        if resolve(self._file, call.func) != "torch.device":
            return False
        match self._file.parent(call):
            case syntax.Compare():
                return True
            case syntax.Assign([target]) | syntax.AnnAssign(target):
                return self._devices.falls_back(target, call)
        return False

    def _method_site(self, call: syntax.Call) -> CudaSite | None:
        """Check for x.to(0), x.cuda() and x.pin_memory()."""
        if not isinstance(call.func, syntax.Attribute):
            return None
        method, receiver = call.func.attr, call.func.value
        if method == "to" and call.args and (_is_integer(call.args[0]) or _is_rank(call.args[0])):
            return _gpu_index_site(call.args[0])
        if method not in ("cuda", "pin_memory"):
            return None
        cause = f".{method}() fails without a GPU"
        if resolve(self._file, receiver).partition(".")[0] == "torch" or _is_super(receiver):
            return CudaSite(call, "cuda-method", cause, advice=_BY_HAND)

        needs_copy = not is_new(self._file, receiver)
        can_use_to = method == "cuda" and self._is_torch_object(receiver) and _is_same_as_to(call)
        if can_use_to and not needs_copy:
            change = DeviceChange("to", call)
        elif isinstance(self._file.parent(call), syntax.Expr) and _is_dotted_name(receiver):
            change = DeviceChange("statement", call, "None")
        else:
            change = DeviceChange("or_copy" if needs_copy else "or_receiver", call)
        return CudaSite(call, "cuda-method", cause, change)

    def _is_torch_object(self, value: syntax.expr) -> bool:
        """Return whether torch itself made a value. Others may lack `to`, or do more in `cuda`."""
        while isinstance(value, syntax.Call):
            if function := resolve(self._file, value.func):
                return bool(_MAKES_TORCH_OBJECT.fullmatch(function))
            if not (isinstance(value.func, syntax.Attribute) and value.func.attr in _KEEPS_KIND):
                break
            value = value.func.value
        return False

    def _function_site(self, call: syntax.Call) -> CudaSite | None:
        """Check a call of one of torch's functions."""
        function = resolve(self._file, call.func)
        if function in CHECKPOINT_LOADERS:
            return _load_site(call, function)
        if function == "torch.device" and not self._is_harmless_device(call):
            return _numbered_device_site(call)
        if function.endswith(".init_process_group") and call.args:
            return _backend_site(call.args[0])
        if module := _CUDA_MODULE.match(function):
            return self._cuda_function_site(call, function[module.end() :])
        return None

    def _cuda_function_site(self, call: syntax.Call, name: str) -> CudaSite | None:
        """Check a call of torch.cuda's function `name`."""
        if name == "device_count" and _is_divisor(call, self._file.parent(call)):
            cause = "this divides by the number of GPUs, which is 0 without one"
            at_least_one = DeviceChange("either", call, "1")
            return CudaSite(call, "cuda-call", cause, at_least_one, leaves_cuda_idle=True)
        if name not in CUDA_CALLS:
            return None
        if name == "device" and [syntax.unparse(argument) for argument in call.args] == ["-1"]:
            return None  # a context that does nothing
        cause = f"torch.cuda.{name}() fails without a GPU"
        change = self._cuda_function_change(call, name)
        is_idle = name.startswith(_CALLS_THAT_LEAVE_CUDA_IDLE)
        return CudaSite(call, "cuda-call", cause, change, _BY_HAND, leaves_cuda_idle=is_idle)

    def _cuda_function_change(self, call: syntax.Call, name: str) -> DeviceChange | None:
        if name == "device" and call.args and not isinstance(call.args[0], syntax.Starred):
            return DeviceChange("either", call, "torch.cuda.device(-1)")
        if name == "current_device" and self._devices.use(call):
            return DeviceChange("either", call, '"cpu"')
        on_cpu = CUDA_CALLS[name]
        if on_cpu is None:
            return None
        is_statement = isinstance(self._file.parent(call), syntax.Expr)
        return DeviceChange("statement" if is_statement else "either", call, on_cpu)

    def _tensor_type_site(
        self, node: syntax.Attribute | syntax.Name | syntax.Constant
    ) -> CudaSite | None:
        """Check for a type such as torch.cuda.FloatTensor, by its name or in a string."""
        name = ""
        if isinstance(node, syntax.Constant):
            if isinstance(node.value, str) and self._is_given_as_type(node):
                name = node.value
        elif isinstance(node.ctx, syntax.Load):
            name = resolve(self._file, node)
        tensor_type = TENSOR_TYPE.fullmatch(name)
        if not tensor_type or self._is_only_mentioned(node):
            return None
        on_cpu = f"torch.{tensor_type[1]}"
        if isinstance(node, syntax.Constant):
            on_cpu = f'"{on_cpu}"'
        parent = self._file.parent(node)
        makes_tensor = isinstance(parent, syntax.Call) and (
            parent.func is node or label(parent) == "type"
        )
        cause = f"{name} needs a GPU"
        change = DeviceChange("either", node, on_cpu)
        return CudaSite(node, "cuda-tensor-type", cause, change, leaves_cuda_idle=not makes_tensor)

    def _is_given_as_type(self, node: syntax.Constant) -> bool:
        """Return whether a string goes to a function, variable or keyword that takes a type."""
        match self._file.parent(node):
            case syntax.Call(func=taker) | syntax.Assign([taker]):
                return "type" in label(taker).lower()
            case syntax.keyword(arg=name):
                return name == "dtype"
        return False

    def _is_only_mentioned(self, node: syntax.expr) -> bool:
        """Return whether a type makes no tensor: it is compared, tested, a key or an annotation."""
        for child, parent in self._file.steps_up(node):
            match parent:
                case syntax.Compare() | syntax.arg():
                    return True
                case syntax.Call(syntax.Name("isinstance" | "issubclass"), [_, kinds]):
                    return child is kinds
                case syntax.AnnAssign(annotation=annotation):
                    return child is annotation
                case syntax.FunctionDef(returns=returns):
                    return child is returns
                case syntax.Dict(keys):
                    return child in keys
                case syntax.Subscript(value) if label(value) in ("Union", "Optional", "Type"):
                    return True
            if not isinstance(parent, syntax.Tuple | syntax.List | syntax.Subscript | syntax.BinOp):
                break
        return False

    def _keyword_site(self, keyword: syntax.keyword) -> CudaSite | None:
        """Check for device=0, backend="nccl", pin_memory=True and device_ids=[...]."""
        call, value = self._file.parent(keyword), keyword.value
        function = resolve(self._file, call.func) if isinstance(call, syntax.Call) else ""
        is_torch = function.startswith("torch.")
        makes_tensor = is_torch and function.count(".") == 1
        if keyword.arg == "device" and _is_integer(value):
            return _gpu_index_site(value) if makes_tensor or label(call) == "to" else None
        if keyword.arg == "backend":
            return _backend_site(value)
        if keyword.arg == "pin_memory" and makes_tensor and _is_literal(value, True):
            cause = "pin_memory=True fails without a GPU"
            return CudaSite(value, "cuda-call", cause, DeviceChange("test", value))
        is_ddp = is_torch and function.endswith(".DistributedDataParallel")
        if keyword.arg == "device_ids" and is_ddp and isinstance(value, syntax.List) and value.elts:
            cause = "DistributedDataParallel refuses device_ids for a model on the CPU"
            return CudaSite(value, "cuda-call", cause, DeviceChange("either", value, "None"))
        return None


def _nodes_guarded_by(change: DeviceChange | None) -> Iterator[syntax.AST]:
    """Yield the nodes that will run only with a GPU once this change is made."""
    if change is None or change.form == "map_location":
        return
    if change.form not in ("to", "or_receiver", "or_copy"):
        yield from syntax.walk(change.node)
        return
    # The receiver of `.cuda(...)` runs either way, and so do the other options of `.to(...)`.
    assert isinstance(change.node, syntax.Call)
    for argument in change.node.args:
        yield from syntax.walk(argument)
    for keyword in change.node.keywords:
        if change.form != "to" or keyword.arg == "device":
            yield from syntax.walk(keyword)


def _load_site(call: syntax.Call, function: str) -> CudaSite | None:
    """Check that torch.load has a map_location, or may get one through `*` or `**`."""
    has_star = any(isinstance(argument, syntax.Starred) for argument in call.args)
    has_double_star = any(keyword.arg is None for keyword in call.keywords)
    if has_star or has_double_star or not (call.args or call.keywords):
        return None
    map_location = syntax.argument(call, 1, "map_location")
    if map_location is None:
        change = DeviceChange("map_location", call)
    elif _is_literal(map_location, None):
        change = DeviceChange("either", map_location, '"cpu"')
    else:
        return None
    cause = f"{function} without map_location fails on a CPU if the file was saved from a GPU"
    return CudaSite(call, "load-without-map-location", cause, change, leaves_cuda_idle=True)


def _numbered_device_site(call: syntax.Call) -> CudaSite | None:
    """Check for torch.device(0) and torch.device("cuda", 0).

    The whole call is replaced, since the CPU takes no index.
    """
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    has_only_index = len(values) == 1 and _is_integer(values[0])
    has_type_and_index = len(values) == 2 and any(is_gpu_string(value) for value in values)
    if not (has_only_index or has_type_and_index):
        return None
    cause = "the device is fixed to a GPU"
    change = DeviceChange("either", call, 'torch.device("cpu")')
    return CudaSite(call, "cuda-device", cause, change, leaves_cuda_idle=True)


def _gpu_index_site(node: syntax.expr) -> CudaSite:
    cause = f"the device is fixed to GPU {syntax.unparse(node)}"
    return CudaSite(node, "cuda-device", cause, DeviceChange("either", node, '"cpu"'))


def _backend_site(node: syntax.expr) -> CudaSite | None:
    if not (_is_literal(node, "nccl") or label(node) == "NCCL"):
        return None
    cause = "the nccl backend needs a GPU"
    change = DeviceChange("either", node, '"gloo"')
    return CudaSite(node, "cuda-call", cause, change, leaves_cuda_idle=True)


def _is_same_as_to(call: syntax.Call) -> bool:
    """Return whether `to` would do with these arguments what `cuda` does.

    The device must not be a variable: for None, `cuda` moves to the current GPU, and `to` does
    nothing.
    """
    devices = list(call.args)
    for keyword in call.keywords:
        if keyword.arg == "device":
            devices.append(keyword.value)
        elif keyword.arg not in ("non_blocking", "memory_format"):
            return False
    are_literal = all(_is_integer(device) or is_gpu_string(device) for device in devices)
    return len(devices) <= 1 and are_literal


def _is_dotted_name(node: syntax.expr) -> bool:
    root, _ = syntax.split_attributes(node)
    return isinstance(root, syntax.Name)


def _is_literal(node: syntax.expr, value: object) -> bool:
    if not isinstance(node, syntax.Constant):
        return False
    return type(node.value) is type(value) and node.value == value


def _is_integer(node: syntax.expr) -> bool:
    return isinstance(node, syntax.Constant) and type(node.value) is int


def _is_rank(node: syntax.expr) -> bool:
    """Return whether `node` is named as a process's number, which `to` takes for a GPU's."""
    return _is_dotted_name(node) and label(node).lower() in ("rank", "local_rank", "gpu_id")


def _is_divisor(node: syntax.expr, parent: syntax.AST | None) -> bool:
    """Return whether `parent` divides by `node`, and does not format it into a string."""
    match parent:
        case syntax.BinOp(syntax.JoinedStr() | syntax.Constant(str())):
            return False
        case syntax.BinOp(_, syntax.Mod() | syntax.Div() | syntax.FloorDiv(), divisor):
            return divisor is node
    return False


def _is_super(node: syntax.expr) -> bool:
    return isinstance(node, syntax.Call) and label(node) == "super"
