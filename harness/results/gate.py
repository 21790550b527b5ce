"""The one decision on a command's exit code. It is green only on proof."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ...scenarios.errors import BackendUnusableError
from ..budget import counted

GREEN, VIOLATED, UNPROVEN = 0, 1, BackendUnusableError.exit_code


@dataclass(frozen=True)
class Gate:
    """What a command saw, counted or not."""

    violations: int
    verdicts: int
    errors: int
    #: What else keeps it from being proof, such as a session that has not ended.
    doubt: str | None = None

    @classmethod
    def of(cls, statuses: Iterable[str], other_breaches: int = 0, doubt: str | None = None) -> Self:
        """`other_breaches` are the tests that meet their targets, but not all that the space's `gate` names."""
        count = Counter(statuses)
        return cls(
            count["violation"] + other_breaches, count["violation"] + count["pass"], count["error"], doubt
        )

    def decide(self, enforced: bool = True, allowed_errors: float = 0.0) -> tuple[int, str | None]:
        """The exit code, and why it is not 0. `enforced` is `--fail-on-violation`."""
        if enforced and self.violations:
            return VIOLATED, f"The gate fails: {counted(self.violations, 'run')} broke a requirement."
        if not self.verdicts:
            return UNPROVEN, "No test gave a verdict" + (
                ": each ended in an error. Mend the rig." if self.errors else "."
            )
        if enforced and not self.accepts_errors(allowed_errors):
            tests = self.errors + self.verdicts
            return UNPROVEN, (
                f"The gate cannot pass: {self.errors:,} of {counted(tests, 'test')} ended in an error, and so have no "
                "verdict. Mend the cause, or accept a known share with --allow-errors."
            )
        if enforced and self.doubt:
            return UNPROVEN, f"The gate cannot pass: {self.doubt}"
        return GREEN, None

    def accepts_errors(self, share: float) -> bool:
        return self.errors <= share * (self.errors + self.verdicts) + 1e-9

    @property
    def is_green(self) -> bool:
        return self.decide()[0] == GREEN
