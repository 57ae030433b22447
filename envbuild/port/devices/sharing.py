"""Find where it matters that a move to the GPU copies a tensor.

On a CPU, `x.to("cpu")` is `x` itself, so changing one of the two in place would change the other.
"""

import ast
from collections.abc import Iterator
from functools import cached_property

from envbuild.port.devices.rules import TENSOR_TYPE
from envbuild.source.python.tree import Tree, label, words

# Methods and functions of torch whose result may share memory with their first argument.
_SHARING = frozenset(
    """Parameter Variable as_strided as_tensor asarray bool chunk contiguous cpu cuda detach
    diagonal double expand expand_as flatten float from_numpy half int long movedim narrow numpy
    permute pin_memory ravel reshape reshape_as select split squeeze swapaxes t to transpose type
    type_as unbind unsqueeze view view_as""".split()  # noqa: SIM905
)
_SHARING_ATTRIBUTES = ("data", "T", "mT", "real", "imag")
_MOVES = ("to", "type")
# These end in an underscore, but change no value.
_HARMLESS = ("requires_grad_", "share_memory_", "detach_")
_WEIGHTS = frozenset({"state_dict", "parameters", "named_parameters", "weight"})
_COPYING = frozenset({"clone", "copy", "deepcopy", "item", "tolist"})
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


def is_new(tree: Tree, value: ast.expr) -> bool:
    """Return whether nothing else can share memory with this value."""
    while isinstance(value, ast.Call):
        function, name = tree.qualified(value.func), label(value.func)
        if function.startswith("torch."):
            if not (_may_share(name, value.args) and value.args):
                return True
            value = value.args[0]
        elif isinstance(value.func, ast.Attribute) and name in (*_SHARING, "eval", "train"):
            value = value.func.value
        else:
            is_class = name[:1].isupper() and name not in _SHARING and not name.endswith("Tensor")
            return is_class or name == "clone"
    return isinstance(value, ast.BinOp | ast.Compare | ast.Constant | ast.List | ast.ListComp)


def _may_share(function: str, arguments: list[ast.expr]) -> bool:
    """Return whether the result may share the argument's memory, as torch.Tensor(array) does."""
    return function in _SHARING or (function.endswith("Tensor") and len(arguments) == 1)


def _owners(value: ast.AST) -> Iterator[str]:
    """Yield the variables whose memory `value` may share, as in x, self.x or batch['x']."""
    match value:
        case ast.Name(name):
            yield name
        case ast.Attribute(inner, attribute) if attribute in _SHARING_ATTRIBUTES:
            yield from _owners(inner)
        case ast.Attribute() | ast.Subscript(slice=ast.Constant(str())):
            yield ast.unparse(value)
        case ast.Subscript(inner) | ast.Starred(inner):
            yield from _owners(inner)
        case ast.Call(function, arguments) if _may_share(label(function), arguments):
            receiver = [function.value] if isinstance(function, ast.Attribute) else []
            for source in (*receiver, *arguments[:1]):
                yield from _owners(source)
        case ast.IfExp(_, body, otherwise):
            yield from _owners(body)
            yield from _owners(otherwise)
        case ast.ListComp(item) | ast.GeneratorExp(item):
            yield from _owners(item)
        case ast.Tuple(items) | ast.List(items):
            for item in items:
                yield from _owners(item)


def _assignments(node: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """Return the targets that a statement binds, each with its value."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return list(zip(targets, values, strict=True))
        case ast.Assign(targets, value):
            return [(target, value) for target in targets]
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.For(target, value):
            return [(target, value)]
    return []


def _is_element(target: ast.expr) -> bool:
    """Return whether `target` is like x[0], and not a variable or a dictionary's entry."""
    match target:
        case ast.Subscript(slice=ast.Constant(str())):
            return False
    return isinstance(target, ast.Subscript)


class Sharing:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        # This file's functions that change a parameter in place.
        self._changing_functions: set[str] = set()
        for node in tree.nodes:
            if isinstance(node, ast.FunctionDef):
                shared = {argument.arg for argument in node.args.args} - {"self"}
                if any(self._changes(step, shared, is_certain=True) for step in node.body):
                    self._changing_functions.add(node.name)

    def changed_move(self, site: ast.AST) -> ast.Call | None:
        """Return a move that would change a result if `site` named the CPU, or did not copy."""
        if self._weights_kept_on_cpu:
            return self._weights_kept_on_cpu
        for _, parent in self._tree.steps_up(site):
            if parent in self._moves and site not in ast.walk(self._moves[parent]):
                assert isinstance(parent, ast.Call)
                return parent if self._matters(parent) else None
        match site:
            case ast.Call(ast.Attribute(receiver, "cuda")):
                # The fix copies, which is wrong only for a tensor that is on the GPU already.
                is_on_gpu = self._was_moved(receiver, site)
                return site if is_on_gpu and self._is_changed_after(site, receiver) else None
        return self._changed_move_by_name(site)

    @cached_property
    def _weights_kept_on_cpu(self) -> ast.Call | None:
        """Find a `.cpu()` that keeps a copy of a model's weights, such as the best so far.

        With the model on the CPU that is no copy, and training goes on to change it.
        """
        for statement in self._tree.nodes:
            for _, value in _assignments(statement):
                parts = list(ast.walk(value))
                names = {getattr(part, "attr", "") for part in parts}
                names |= {label(part.func) for part in parts if isinstance(part, ast.Call)}
                if names & _WEIGHTS and names.isdisjoint(_COPYING):
                    calls = (part for part in parts if isinstance(part, ast.Call))
                    if move := next((call for call in calls if label(call.func) == "cpu"), None):
                        return move
        return None

    def _changed_move_by_name(self, site: ast.AST) -> ast.Call | None:
        """Follow a device that is given a name to the moves that use a name like it."""
        names: set[str] = set()
        for child, parent in self._tree.steps_up(site):
            names.update(label(target) for target, _ in _assignments(parent))
            if isinstance(parent, ast.arguments) or getattr(child, "arg", "") == "default":
                names.add("device")
        for move in self._changed_moves:
            for argument in (*move.args, *(keyword.value for keyword in move.keywords)):
                if label(argument) in names or names & {"device"} & set(words(label(argument))):
                    return move
        return None

    @cached_property
    def _moves(self) -> dict[ast.AST, ast.expr]:
        """Map each call that may move a tensor to that tensor."""
        moves: dict[ast.AST, ast.expr] = {}
        for node in self._tree.nodes:
            match node:
                case ast.Call(function, [value, *_]) if label(function) in ("as_tensor", "asarray"):
                    moves[node] = value
                case ast.Call(function, [value]) if TENSOR_TYPE.fullmatch(
                    self._tree.qualified(function)
                ):
                    moves[node] = value
                case ast.Call(ast.Attribute(value, name)) if name in _MOVES:
                    moves[node] = value
        return moves

    @cached_property
    def _changed_moves(self) -> list[ast.Call]:
        return [move for move in self._moves if isinstance(move, ast.Call) and self._matters(move)]

    def _matters(self, move: ast.Call) -> bool:
        source = self._moves[move]
        if is_new(self._tree, source) or "copy" in (keyword.arg for keyword in move.keywords):
            return False
        return self._is_changed_after(move, source)

    @cached_property
    def _assignments_last_first(self) -> list[tuple[list[str], ast.expr]]:
        found = []
        for node in reversed(self._tree.nodes):
            found += [([*_owners(target)], value) for target, value in _assignments(node)]
        return found

    def _was_moved(self, value: ast.expr, site: ast.Call) -> bool:
        """Return whether `value` is, or was earlier assigned, something put on a device."""
        owners, sources = set(_owners(value)), [value]
        start = self._tree.span(site)[:2]
        for targets, source in self._assignments_last_first:
            if not owners.isdisjoint(targets) and self._tree.span(source)[2:] <= start:
                owners.update(_owners(source))
                sources.append(source)
        return any(
            getattr(node, "attr", "") in ("cuda", "to") or getattr(node, "arg", "") == "device"
            for source in sources
            for node in ast.walk(source)
        )

    def _is_changed_after(self, move: ast.Call, source: ast.expr) -> bool:
        """Follow the tensor and its moved self through the code that runs next."""
        shared = set(_owners(source))
        statement = next(up for _, up in self._tree.steps_up(move) if isinstance(up, ast.stmt))
        if not shared:  # the result of an unknown call, which is followed under its new name
            for target, value in _assignments(statement):
                if value is move:
                    shared.update(_owners(target))
        if self._changes(statement, shared, is_certain=True):
            return True
        for child, parent in self._tree.steps_up(statement):
            for _, block in ast.iter_fields(parent):
                if isinstance(block, list) and child in block:
                    following = block[block.index(child) + 1 :]
                    if isinstance(parent, _LOOPS):
                        following = [*following, parent]
                    if any(self._changes(step, shared, is_certain=True) for step in following):
                        return True
            if parent is self._tree.scope(move):
                break
        # Any other method may change an attribute.
        attributes = {name for name in shared if name.startswith("self.")}
        return bool(attributes) and self._changes(self._tree.module, attributes, is_certain=False)

    def _changes(self, node: ast.AST, shared: set[str], *, is_certain: bool) -> bool:
        """Return whether `node` changes one of `shared` in place, and update that set."""
        blocks = [value for _, value in ast.iter_fields(node) if _is_block(value)]
        for _, value in ast.iter_fields(node):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, ast.AST) and value not in blocks:
                    changed = [item for inner in ast.walk(part) for item in self._changed_by(inner)]
                    if any(shared.intersection(_owners(item)) for item in changed):
                        return True
        if isinstance(node, ast.AugAssign) and shared.intersection(_owners(node.target)):
            return True
        for target, value in _assignments(node):
            is_shared = bool(shared.intersection(_owners(value)))
            if _is_element(target):
                # `batch[key] = batch[key].to(device)` replaces an item, and changes no tensor.
                is_put_back = is_shared and value in self._moves
                if shared.intersection(_owners(target)) and not is_put_back:
                    return True
            elif is_shared:
                shared.update(_owners(target))
            elif is_certain:
                shared.difference_update(_owners(target))
        runs_through = is_certain and isinstance(node, (*_LOOPS, ast.With))
        return any(
            self._changes(step, shared, is_certain=runs_through)
            for block in blocks
            for step in block
        )

    def _changed_by(self, node: ast.AST) -> list[ast.expr]:
        """Return the arguments that a call changes in place."""
        if not isinstance(node, ast.Call):
            return []
        name = label(node.func)
        changed = [keyword.value for keyword in node.keywords if keyword.arg == "out"]
        # As in F.relu(x, inplace=True) and nn.ReLU(inplace=True)(x). Optimizers change a Parameter.
        keywords = [*node.keywords, *getattr(node.func, "keywords", ())]
        is_in_place = any(keyword.arg == "inplace" for keyword in keywords)
        changed += node.args[:1] if name == "Parameter" else []
        if is_in_place or (
            name.endswith("_") and not name.endswith("__") and name not in _HARMLESS
        ):
            is_method = isinstance(node.func, ast.Attribute) and not self._tree.qualified(node.func)
            changed += [getattr(node.func, "value", node)] if is_method else node.args[:1]
        if name in self._changing_functions:
            changed += [*node.args, *(keyword.value for keyword in node.keywords)]
        return changed


def _is_block(value: object) -> bool:
    kinds = (ast.stmt, ast.ExceptHandler, ast.match_case)
    return isinstance(value, list) and bool(value) and isinstance(value[0], kinds)
