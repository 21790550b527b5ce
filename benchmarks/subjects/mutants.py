"""GCD and LCM, and their mutants under MuJava's method-level operators, with Java's integer arithmetic."""

import ast
import copy
from collections.abc import Callable, Iterator

import numba
import numpy as np

PROGRAMS = {
    "GCD": """
def subject(x, y):
    if x < y:
        t = x
        x = y
        y = t
    if y == 0:
        return x
    r = x % y
    while r != 0:
        x = y
        y = r
        r = x % y
    return y
""",
    "LCM": """
def subject(x, y):
    if x > y:
        a = x
        b = y
    else:
        a = y
        b = x
    while b != 0:
        r = a % b
        a = b
        b = r
    return x // a * y
""",
}
# Euclid needs under 25 rounds for numbers up to 10,000.
STEP_LIMIT = 200
CRASHED = np.iinfo(np.int64).min

_SLOTS = ("x", "y", "a", "b", "r", "t", "divided by zero")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_RELATIONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_SHORTCUTS = ("({0} := {0} + 1)", "({0} := {0} - 1)", "({0} := {0} + 1) - 1", "({0} := {0} - 1) + 1")


def _changes(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        for operator, forms in (("AOIS", _SHORTCUTS), ("AOIU", ("-{0}",)), ("LOI", ("~{0}",))):
            yield from ((operator, _expression(form.format(node.id))) for form in forms)
    elif isinstance(node, ast.BinOp):
        others = (kind for kind in _ARITHMETIC if not isinstance(node.op, kind))
        yield from (("AORB", ast.BinOp(node.left, kind(), node.right)) for kind in others)
    elif isinstance(node, ast.Compare):
        others = (kind for kind in _RELATIONS if not isinstance(node.ops[0], kind))
        yield from (("ROR", ast.Compare(node.left, [kind()], node.comparators)) for kind in others)


class _Replace(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self.old, self.new = old, new

    def visit(self, node: ast.AST) -> ast.AST:
        return self.new if node is self.old else self.generic_visit(node)


class _AsJava(ast.NodeTransformer):
    """Division that rounds toward zero, and a step limit on every loop.

    Variables move into one array, since numba cannot type an assignment inside an expression.
    """

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _expression(f"memory[{_SLOTS.index(node.id)}]")

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        return _expression(
            f"assign(memory, {_SLOTS.index(node.target.id)}, {ast.unparse(self.visit(node.value))})"
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = {ast.FloorDiv: "quotient", ast.Mod: "remainder"}.get(type(node.op))
        return (
            _expression(f"{name}(memory, {ast.unparse(node.left)}, {ast.unparse(node.right)})")
            if name
            else node
        )

    def visit_While(self, node: ast.While) -> list[ast.AST]:
        self.generic_visit(node)
        node.body = ast.parse(f"steps += 1\nif steps > {STEP_LIMIT}: return CRASHED").body + node.body
        return [*ast.parse("steps = 0").body, node]


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


@numba.njit
def _assign(memory: np.ndarray, slot: int, value: int) -> int:
    memory[slot] = value
    return value


@numba.njit
def _quotient(memory: np.ndarray, a: int, b: int) -> int:
    if b == 0:
        memory[-1] = 1
        return 0
    return np.sign(a) * np.sign(b) * (abs(a) // abs(b))


@numba.njit
def _remainder(memory: np.ndarray, a: int, b: int) -> int:
    return a - b * _quotient(memory, a, b)


def mutants(source: str) -> Iterator[tuple[str, str]]:
    """Each mutant's operator and source."""
    for position, node in enumerate(ast.walk(ast.parse(source))):
        for operator, replacement in _changes(node):
            tree = ast.parse(source)
            yield (
                operator,
                ast.unparse(_Replace(list(ast.walk(tree))[position], copy.deepcopy(replacement)).visit(tree)),
            )


_SIGNATURE = numba.int64(numba.int64[::1])


@numba.njit(numba.int64[:](_SIGNATURE.as_type(), numba.int64[:, :]))
def _outputs(subject: Callable[..., int], inputs: np.ndarray) -> np.ndarray:
    outputs, memory = np.empty(len(inputs), dtype=np.int64), np.zeros(len(_SLOTS), dtype=np.int64)
    for row in range(len(inputs)):
        memory[0], memory[1], memory[-1] = inputs[row, 0], inputs[row, 1], 0
        output = subject(memory)
        outputs[row] = CRASHED if memory[-1] else output
    return outputs


def outputs(source: str, inputs: np.ndarray) -> np.ndarray:
    """What the program returns for each pair; `CRASHED` where it divides by zero or loops."""
    function = _AsJava().visit(ast.parse(source)).body[0]
    function.args.args = [ast.arg("memory")]
    scope = {"assign": _assign, "quotient": _quotient, "remainder": _remainder, "CRASHED": CRASHED}
    exec(ast.unparse(function), scope)
    return _outputs(numba.cfunc(_SIGNATURE)(scope["subject"]), inputs)
