"""Formulas of signal temporal logic, from their text to a tree. The comparisons in them are `Expression`s."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from . import limits
from .errors import InputError
from .expressions import Expression

FUTURE, PAST = ("always", "eventually", "until"), ("historically", "once", "since")
#: From the loosest to the tightest.
_BETWEEN = (("implies",), ("or",), ("and",), ("until", "since"))
_BEFORE = ("not", "always", "eventually", "historically", "once", "rise", "fall", "known")
_WORDS = {*_BEFORE, *(word for words in _BETWEEN for word in words)}
_SPELLINGS = {
    "->": "implies",
    "=>": "implies",
    "→": "implies",
    "&&": "and",
    "&": "and",
    "||": "or",
    "|": "or",
    "!": "not",
}
_LETTERS = {"G": "always", "F": "eventually"}
_TOKEN = re.compile(r"`(?:[^`]|``)*+`|[\w.]++|->|=>|&&|\|\||[!<>=]=|\S")
_BOUND = r"\s*((?:\d+\.?\d*|\.\d+)(?:e-?\d+)?|inf)\s*(ms|s|min|)\s*"
_WINDOW = re.compile(rf"\[{_BOUND}[:,]{_BOUND}\]")
_SECONDS = {"ms": 0.001, "s": 1.0, "min": 60.0, "": 1.0}
_EXAMPLE = "always(ttc_s < 2 implies eventually[0:1s](acceleration_mps2 < -1))"


@dataclass(frozen=True)
class Operator:
    word: str
    operands: tuple["Operator | Expression", ...]
    window_s: tuple[float, float] = (0.0, math.inf)


Term = Operator | Expression


def terms_in(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands if isinstance(term, Operator) else ():
        yield from terms_in(operand)


@dataclass(frozen=True)
class Formula:
    text: str
    root: Term = field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: str, place: str) -> Self:
        """`place` opens the message where it is wrong."""
        limits.check_count(len(text), limits.FORMULA_CHARACTERS, "characters", place, "Shorten it.")
        text = " ".join(text.split())
        try:
            root = _Parser(text, place).whole()
            _check_it_looks_ahead(root)
        except SyntaxError as error:
            raise InputError(f"{place}: {text!r:.200} {error}") from None
        return cls(text, root)

    @cached_property
    def signals(self) -> tuple[str, ...]:
        comparisons = (term for term in terms_in(self.root) if isinstance(term, Expression))
        return tuple(dict.fromkeys(name for comparison in comparisons for name in comparison.names))

    @cached_property
    def can_be_vacuous(self) -> bool:
        """Whether a run can pass and put it to no test, for want of a trigger or of time."""
        operators = (term for term in terms_in(self.root) if isinstance(term, Operator))
        return any(o.word == "implies" or o.window_s != (0.0, math.inf) for o in operators)


def speaks_of_time(text: str) -> bool:
    return any(token.word in (*FUTURE, *PAST, "implies") for token in _tokens(text))


def _check_it_looks_ahead(term: Term) -> None:
    """A formula is judged at the first step. Whoever forgets `always` would get a pass for next to nothing."""
    if isinstance(term, Expression) or term.word in (*PAST, "rise", "fall", "known"):
        raise SyntaxError(
            "would look at the first step alone, in whole or in part. Put it in always(...), or that part in "
            "always[0:0](...) if this is meant."
        )
    for operand in term.operands if term.word not in FUTURE else ():
        _check_it_looks_ahead(operand)


class _Token(NamedTuple):
    word: str
    start: int
    end: int


def _tokens(text: str) -> list[_Token]:
    tokens = []
    for found in _TOKEN.finditer(text):
        word = found[0].casefold() if found[0].casefold() in _WORDS else _SPELLINGS.get(found[0], found[0])
        if word in _LETTERS and text[found.end() : found.end() + 2].lstrip().startswith(("(", "[")):
            word = _LETTERS[word]
        tokens.append(_Token(word, *found.span()))
    return tokens


class _Parser:
    """Splits a stretch of tokens at its loosest operator outside brackets."""

    def __init__(self, text: str, place: str) -> None:
        self.text, self.place, self.tokens = text, place, _tokens(text)
        self.closing: dict[int, int] = {}
        opened: list[int] = []
        for number, token in enumerate(self.tokens):
            if token.word in ("(", "["):
                opened.append(number)
            elif token.word in (")", "]"):
                if not opened or self.tokens[opened[-1]].word + token.word not in ("()", "[]"):
                    raise SyntaxError(f"has a {token.word} too many, at character {token.end}.")
                self.closing[opened.pop()] = number
        if opened:
            raise SyntaxError(f"does not close the bracket at character {self.tokens[opened[-1]].end}.")

    def whole(self) -> Term:
        return self._term(0, len(self.tokens), 0)

    def _term(self, start: int, end: int, depth: int) -> Term:
        if start >= end:
            raise SyntaxError(f"lacks a comparison somewhere. Write it like {_EXAMPLE}.")
        if depth > limits.FORMULA_DEPTH:
            raise SyntaxError("is nested too deeply. Split it.")
        outside = list(self._outside_brackets(start, end))
        for words in _BETWEEN:
            if found := [number for number in outside if self.tokens[number].word in words]:
                word, (window_s, after) = self.tokens[found[0]].word, self._window(found[0])
                self._check_reach(word, outside, found[0])
                sides = self._term(start, found[0], depth + 1), self._term(after, end, depth + 1)
                return Operator(word, sides, window_s)
        if (word := self.tokens[start].word) in _BEFORE:
            window_s, after = self._window(start)
            return Operator(word, (self._term(after, end, depth + 1),), window_s)
        if word == "(" and self.closing[start] == end - 1:
            return self._term(start + 1, end - 1, depth + 1)
        return self._comparison(self.tokens[start:end])

    def _outside_brackets(self, number: int, end: int) -> Iterator[int]:
        while number < end:
            yield number
            number = self.closing.get(number, number) + 1

    def _check_reach(self, word: str, outside: Sequence[int], split: int) -> None:
        """In `always a > 0 and b > 0`, readers disagree on how far `always` reaches."""
        before = [self.tokens[number].word for number in outside if number < split]
        loose = next((w for w in before if w in (*FUTURE, *PAST) and w in _BEFORE), None)
        if loose and before[-1] != "(":
            raise SyntaxError(f"leaves open whether '{loose}' reaches past '{word}'. Write {loose}(...).")

    def _window(self, operator: int) -> tuple[tuple[float, float], int]:
        """With the number of the token that follows."""
        bracket = operator + 1
        if bracket not in self.closing or self.tokens[bracket].word != "[":
            return (0.0, math.inf), bracket
        written = self.text[self.tokens[bracket].start : self.tokens[self.closing[bracket]].end]
        if self.tokens[operator].word not in (*FUTURE, *PAST):
            raise SyntaxError(f"gives '{self.tokens[operator].word}' a window. Use round brackets there.")
        if found := _WINDOW.fullmatch(written):
            first = float(found[1]) * _SECONDS[found[2] or found[4]]
            last = float(found[3]) * _SECONDS[found[4] or found[2]]
            if first <= last and math.isfinite(first):
                return (first, last), self.closing[bracket] + 1
        raise SyntaxError(
            f"has the window {written:.40}. Write the earlier time first, as [0:1.5s] or [0:500ms]."
        )

    def _comparison(self, tokens: Sequence[_Token]) -> Term:
        written = self.text[tokens[0].start : tokens[-1].end]
        if stray := next((token.word for token in tokens if token.word in _WORDS), None):
            raise SyntaxError(
                f"has '{stray}' within the comparison {written!r:.80}. Write it like {_EXAMPLE}."
            )
        whole = Expression.parse(written, self.place)
        if any(
            isinstance(node, ast.Constant) and isinstance(node.value, str) for node in ast.walk(whole.tree)
        ):
            raise SyntaxError("has text in quotes, but signals are numbers. Put an odd name in `backquotes`.")
        if not whole.names:
            raise SyntaxError(f"has the part {written!r:.80}, which names no signal.")
        if not isinstance(whole.tree, ast.Compare | ast.Name):
            raise SyntaxError(f"compares {written!r:.80} with nothing. Write it like {_EXAMPLE}.")
        first, *others = whole.parts()
        term: Term = first
        for other in others:
            term = Operator("and", (term, other))
        return term
