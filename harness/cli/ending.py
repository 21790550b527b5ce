"""How a command that judges tests ends: what it prints, and its exit code."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from typer import Exit

from ...scenarios.errors import InputError
from .output import complain, print_json

if TYPE_CHECKING:
    from ..results.gate import Gate


class Ending:
    def __init__(self, options: dict[str, Any]) -> None:
        """Takes the flags of `flags.GATE` out of the options, and checks them before any test runs."""
        self.as_json, self._enforced = options.pop("as_json"), options.pop("fail_on_violation")
        self._allowed_errors = share_of_errors(options.pop("allow_errors"))

    def conclude(
        self,
        gate: Gate,
        content: Callable[[], Any],
        show: Callable[[], None],
        further: Callable[[], tuple[int, str | None]] = lambda: (0, None),
    ) -> None:
        """`further` is a second gate, for what passes the first."""
        if self.as_json:
            print_json(content())
        else:
            show()
        code, reason = gate.decide(self._enforced, self._allowed_errors)
        if not code:
            code, reason = further()
        if reason:
            complain(reason)
        raise Exit(code)


def share_of_errors(text: str | None) -> float:
    text = text or "0"
    try:
        share = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share < 1:
        raise InputError(f"--allow-errors {text}: is not a share below 1. Write 0.02 or 2%.")
    return share
