"""One file to send with a bug report: what `doctor` found, versions and the ends of logs, but no secret."""

import platform
import re
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

from ...scenarios.plugin import Check
from ..backends.logs import ends_of_logs
from ..engine.plan import Rig
from .provenance import HIDDEN, backend_name, public, shown_settings

_PACKAGES = {"hairpin", "carla", "numpy", "numba", "numba-cuda", "pandas", "pydantic", "ray", "torch"}
_LINES_OF_A_LOG = 60
# A stack may also print secrets that it read from files of its own, whose values Hairpin cannot know.
_NAMED_SECRET = re.compile(
    r"""(?i)((?:(?:key|token|secret|passw(?:or)?d|pwd|credential|authorization|cookie)s?"""
    r"""\b["']?\s*[=:]|\bbearer )\s*).+"""
)
_KEY_LIKE = re.compile(r"(?<![\w+/-])(?=[\w+/-]*\d)(?=[\w+/-]*[a-z])(?=[\w+/-]*[A-Z])[A-Za-z0-9+_-]{24,}=*")


def report_text(rig: Rig, checks: Sequence[Check], tries: Sequence[Path]) -> str:
    """`tries` are the folders of the trial's logs."""
    installed = sorted({f"{d.name} {d.version}" for d in distributions() if str(d.name).lower() in _PACKAGES})
    head = [
        f"Backend: {backend_name(rig)}",
        f"Driver: {public(rig.driver or 'the default')}",
        f"Settings: {shown_settings(rig.backend) or 'none'}",
        f"System: {platform.platform()}, Python {platform.python_version()}",
        f"Versions: {', '.join(installed)}",
    ]
    found = public("\n".join(_findings(checks, tries)), rig)
    return "\n".join([*head, "", _KEY_LIKE.sub(HIDDEN, _NAMED_SECRET.sub(rf"\1{HIDDEN}", found)), ""])


def _findings(checks: Sequence[Check], tries: Sequence[Path]) -> Iterator[str]:
    yield "== Checks"
    for check in checks:
        yield f"{check.status:<8} {check.name}: {check.found} {check.remedy}".rstrip()
    for folder in tries:
        for name, text in ends_of_logs(folder).items():
            if lines := text.splitlines()[-_LINES_OF_A_LOG:]:
                yield from (f"\n== The end of {name}", *lines)
