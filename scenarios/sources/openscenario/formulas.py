"""OpenSCENARIO's expressions, `${...}`, put into the language of constraints."""

import ast
import re
from collections.abc import Callable

from ... import limits
from ...errors import InputError
from ...expressions import Expression

_TOKEN = re.compile(r"\$(\w+)|([A-Za-z_]\w*)|((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)")
_SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.USub: "-", ast.UAdd: "+"},
    **{ast.Not: "not ", ast.And: "and", ast.Or: "or"},
    # The standard has no comparisons, but some players do.
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}


def translated(written: str, formula_of: Callable[[str], str], place: str) -> str:
    """For `$name` or `${...}`. `formula_of` says what stands for a parameter, as a term that needs no brackets."""

    def respelt(found: re.Match[str]) -> str:
        return f"`${found[1]}`" if found[1] else found[2] or repr(float(found[3]))

    def text(node: ast.expr) -> str:
        limits.check_count(
            len(made := term(node)), limits.FORMULA_CHARACTERS // 8, "terms", place, "Shorten it."
        )
        return made

    def term(node: ast.expr) -> str:
        match node:
            case ast.Constant(bool() | float() as value):
                return literal(value)
            case ast.Name(name) if name.startswith("$"):
                return formula_of(name[1:])
            case ast.UnaryOp(sign, operand):
                return f"({_SIGNS[type(sign)]}{text(operand)})"
            case ast.BinOp(left, ast.Mod(), right):  # a remainder, with the sign of the dividend
                return f"fmod({text(left)}, {text(right)})"
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _SIGNS:
                return f"({text(left)} {_SIGNS[type(sign)]} {text(right)})"
            case ast.BoolOp(sign, values):
                return f"({f' {_SIGNS[type(sign)]} '.join(map(text, values))})"
            case ast.Call(ast.Name("round"), [argument]):  # halves go away from zero
                number = text(argument)
                return f"trunc({number} + sign({number}) / 2)"
            case ast.Call(ast.Name(name), arguments):
                return f"{name}({', '.join(map(text, arguments))})"
        raise InputError(
            f"{place}: {written!r:.200} is no OpenSCENARIO expression. Write it like ${{$speed / 3.6}}."
        )

    inner = written[2:-1] if written.startswith("${") and written.endswith("}") else written
    return text(Expression.parse(_TOKEN.sub(respelt, inner), place).tree)


def literal(value: bool | float | str) -> str:
    return repr(value).replace("inf", "1e999") if isinstance(value, float) else repr(value)
