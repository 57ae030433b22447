"""The node classes of Python's syntax tree, and questions about a single node.

Code outside `envbuild.source` imports this module in place of `ast`. It has no `parse`: a tree
always comes from a `PythonFile`, so that every command parses in the same way, and only once.
"""

from ast import AST as AST
from ast import Add as Add
from ast import And as And
from ast import AnnAssign as AnnAssign
from ast import Assert as Assert
from ast import Assign as Assign
from ast import AsyncFor as AsyncFor
from ast import AsyncFunctionDef as AsyncFunctionDef
from ast import AsyncWith as AsyncWith
from ast import Attribute as Attribute
from ast import AugAssign as AugAssign
from ast import Await as Await
from ast import BinOp as BinOp
from ast import BitOr as BitOr
from ast import BoolOp as BoolOp
from ast import Break as Break
from ast import Call as Call
from ast import ClassDef as ClassDef
from ast import Compare as Compare
from ast import Constant as Constant
from ast import Continue as Continue
from ast import Del as Del
from ast import Dict as Dict
from ast import DictComp as DictComp
from ast import Div as Div
from ast import Eq as Eq
from ast import ExceptHandler as ExceptHandler
from ast import Expr as Expr
from ast import FloorDiv as FloorDiv
from ast import For as For
from ast import FormattedValue as FormattedValue
from ast import FunctionDef as FunctionDef
from ast import GeneratorExp as GeneratorExp
from ast import Global as Global
from ast import Gt as Gt
from ast import GtE as GtE
from ast import If as If
from ast import IfExp as IfExp
from ast import Import as Import
from ast import ImportFrom as ImportFrom
from ast import In as In
from ast import Is as Is
from ast import IsNot as IsNot
from ast import JoinedStr as JoinedStr
from ast import Lambda as Lambda
from ast import List as List
from ast import ListComp as ListComp
from ast import Load as Load
from ast import Lt as Lt
from ast import LtE as LtE
from ast import MatchAs as MatchAs
from ast import MatchStar as MatchStar
from ast import MatchValue as MatchValue
from ast import Mod as Mod
from ast import Module as Module
from ast import Name as Name
from ast import NamedExpr as NamedExpr
from ast import Nonlocal as Nonlocal
from ast import Not as Not
from ast import NotEq as NotEq
from ast import NotIn as NotIn
from ast import Or as Or
from ast import Pass as Pass
from ast import Raise as Raise
from ast import Return as Return
from ast import Set as Set
from ast import SetComp as SetComp
from ast import Starred as Starred
from ast import Store as Store
from ast import Subscript as Subscript
from ast import Try as Try
from ast import Tuple as Tuple
from ast import UnaryOp as UnaryOp
from ast import USub as USub
from ast import While as While
from ast import With as With
from ast import Yield as Yield
from ast import YieldFrom as YieldFrom
from ast import alias as alias
from ast import arg as arg
from ast import arguments as arguments
from ast import cmpop as cmpop
from ast import comprehension as comprehension
from ast import expr as expr
from ast import expr_context as expr_context
from ast import iter_child_nodes as iter_child_nodes
from ast import iter_fields as iter_fields
from ast import keyword as keyword
from ast import literal_eval as literal_eval
from ast import match_case as match_case
from ast import stmt as stmt
from ast import unparse as unparse
from ast import walk as walk
from ast import withitem as withitem

AnyImport = Import | ImportFrom
AnyFunctionDef = FunctionDef | AsyncFunctionDef
Function = FunctionDef | AsyncFunctionDef | Lambda
# The nodes that know their place in the text.
Placed = expr | stmt | alias | keyword


def string(node: AST | None) -> str | None:
    """Return the value of a string literal, or None for any other node."""
    if isinstance(node, Constant) and isinstance(node.value, str):
        return node.value
    return None


def strings_in(node: AST) -> list[str]:
    """Return the value of every string literal in or under `node`."""
    values = [string(part) for part in walk(node)]
    return [value for value in values if value is not None]


def last_name(node: AST | None) -> str:
    """Return `setup` for both `setup` and `setuptools.setup`, and "" for any other kind of node."""
    if isinstance(node, Name):
        return node.id
    if isinstance(node, Attribute):
        return node.attr
    return ""


def split_attributes(node: AST | None) -> tuple[AST | None, list[str]]:
    """Split `a.b.c` into the node of `a` and ["b", "c"]."""
    attributes: list[str] = []
    while isinstance(node, Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return node, attributes


def argument(call: Call, position: int | None, *names: str) -> expr | None:
    """Return the argument of a call that is passed at `position` or under one of `names`."""
    if position is not None and position < len(call.args):
        return call.args[position]
    for passed in call.keywords:
        if passed.arg in names:
            return passed.value
    return None


def imported_name(statement: AnyImport, name: alias) -> str:
    """Return the dotted name of what one alias of an import statement imports."""
    if isinstance(statement, Import):
        return name.name
    return f"{'.' * statement.level}{statement.module or ''}.{name.name}"


def bound_name(node: AST) -> str | None:
    """Return the name that a node binds, if it is a target, parameter, definition or import."""
    match node:
        case Name(name, Store()) | arg(name):
            return name
        case FunctionDef(name) | AsyncFunctionDef(name) | ClassDef(name):
            return name
        case ExceptHandler(name=name) | MatchAs(name=name) | MatchStar(name=name):
            return name
        case alias(name, renamed):
            return renamed or name.partition(".")[0]
    return None
