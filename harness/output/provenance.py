"""Where results came from and how to get them again, as far as a page or an export may tell it.

Those get mailed and uploaded, so they hold no command's arguments or environment, no password and no absolute path.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..engine.plan import Plan, Rig
from ..plugins.config import Choice
from ..results.record import Record
from ..results.results import Results

HIDDEN = "…"
_COMMAND = "command:"
_SHORTEST_SECRET = 4  # a shorter word is hidden only beside its flag, or "exit code 1" would lose its 1
_SECRET_NAME = re.compile(
    r"key|token|secret|pass(?!es)|pwd|credential|auth|licen[cs]e|(?<![a-z])pin(?![a-z])", re.I
)
_PLAIN_OPTION = re.compile(r"[a-z][a-z_-]{0,23}|[\w./~ -]+\.(toml|json|csv|txt|py|onnx|pt|npy)")
_SEPARATORS = re.compile(r"""[\s=:@,;&?"'{}\[\]()]+""")
_LOGIN = re.compile(r"(?<=://)\S*@|(?<![^\s=\"'])[\w.-]+:(?!//)[^\s@]+@(?=[\w.-]+(?::\d|[\s/\"']|$))")
_QUERY = re.compile(r"""(://[^\s?"']*\?)[^\s"']+""")
_PATH_START = r"(?:(?<![\w/.~<>)\]}…*-])(?!//)|(?<=file://)|(?<=\s-\w))"
_FOLDERS = re.compile(_PATH_START + r"""/(?:[^\s/"'<>:]+/)+(?=[^\s/])""")
_LONE_PATH = re.compile(r"(^|^\w+:|, ?|(?<=,)\w+:)/(?!/)(?:(?:[^/,:\n]|,(?![ /]|\w+:))+/)+(?=[^\s/])")


def public(text: str, ran_on: Plan | Rig | None = None) -> str:
    """A name, a path or a message as a file may show it. For a message, say what the test `ran_on`."""
    return _censor(ran_on)(text)


def public_record(record: Record) -> Record:
    """With its messages and its generators' names as a file may show them. Read its plan through `origin`."""
    censor, renamed = cache(_censor(record.plan)), dict[str, str]()
    for name in record.sessions["generator"].unique():
        if (shown := public(name)) != name:
            renamed[name] = f"{shown} ({len(renamed) + 1})" if shown in renamed.values() else shown

    def cleaned(part: Record) -> Record:
        details = part.details.assign(
            error=part.details["error"].astype(object).map(censor, na_action="ignore"),
            signature=part.details["signature"].astype(object).map(censor, na_action="ignore"),
            troubles=[tuple(map(censor, messages)) for messages in part.details["troubles"]],
        )
        tests, sessions = (frame.replace({"generator": renamed}) for frame in (part.tests, part.sessions))
        return replace(part, tests=tests, details=details, sessions=sessions)

    edits = [edit | {"files": list(map(public, edit["files"]))} for edit in record.edits]
    late, aside = (part and cleaned(part) for part in (record.late, record.aside))
    return replace(cleaned(record), edits=edits, late=late, aside=aside)


def public_results(results: Results) -> Results:
    record = public_record(results.record)
    if not record.sessions["generator"].equals(results.record.sessions["generator"]):
        return type(results)(record, results.out)
    same = copy(results)  # with all that has been worked out
    same.record = record
    return same


def backend_name(rig: Rig) -> str:
    name, use = public(rig.backend.name), public(rig.backend.use)
    named = use if name == use else f"{name} ({use})"
    return f"{named}, {rig.declared.title}" if rig.declared.title else named


def origin(record: Record) -> dict[str, str]:
    plan = record.plan
    facts = {"Space": record.space.name}
    facts["Violation"] = "breaks " + " or ".join(f"{r.name} ({r.describe()})" for r in record.space.targets)
    if plan is None:
        return {"Table": record.source.name, **facts, "Versions": f"hairpin {version('hairpin')}"}
    facts = {
        "Backend": backend_name(plan.rig),
        "Driver": public(plan.rig.driver or ""),
        "Label": public(plan.label or ""),
    } | facts
    spent_on = (
        "a session"
        if plan.command != "regress"
        else "in all"
        if plan.budget.seconds
        else "besides the old ones"
    )
    facts["Budget"] = f"{plan.budget} {spent_on}" + (f", on {plan.rigs} rigs" if plan.rigs > 1 else "")
    facts |= {
        "Clock": record.clock or "",
        "Old results" if plan.command == "regress" else "Prior": public(str(plan.prior)),
        "Seed": str(plan.seed),
    }
    rehearsals = {backend_name(rig) for c in plan.generators if (rig := plan.rehearsal_for(c.name))}
    facts["Rehearsed on"] = "; ".join(sorted(rehearsals)) + " (never counted)" * bool(rehearsals)
    facts["Settings"] = "; ".join(
        f"{public(choice.name)}: {shown_settings(choice)}"
        for choice in (plan.rig.backend, *plan.generators)
        if choice.options
    )
    facts["Versions"] = ", ".join(f"{name} {number}" for name, number in record.versions.items())
    return {name: fact for name, fact in facts.items() if fact}


def shown_settings(choice: Choice) -> str:
    return ", ".join(
        f"{key} = {public(str(value)) if _is_plain(choice, key) else HIDDEN}"
        for key, value in choice.options.items()
    )


def command(*words: object, **flags: object) -> str:
    """A line for the shell, as a file may show it. Flags without a value are left out."""
    given = [word for name, value in flags.items() if value is not None for word in (f"--{name}", value)]
    return shlex.join(["hairpin", *(public(str(word)) for word in (*words, *given))])


def command_of(plan: Plan) -> str:
    return command(*shlex.split(plan.command_line)[1:])


def settings(changes: Mapping[str, object]) -> list[str]:
    return [word for name, value in changes.items() for word in ("--set", f"{name}={value}")]


def _censor(ran_on: Plan | Rig | None) -> Callable[[str], str]:
    rigs = ran_on.all_rigs if isinstance(ran_on, Plan) else [ran_on] if ran_on else []
    choices = [*(rig.backend for rig in rigs), *(ran_on.generators if isinstance(ran_on, Plan) else ())]
    lines = [
        _words(use)[1]
        for rig in rigs
        for use in (rig.backend.use, rig.driver or "")
        if use.startswith(_COMMAND)
    ]
    lines += [list(_texts(c.options[key])) for c in choices for key in c.options if not _is_plain(c, key)]
    if rigs:  # which inherit the environment
        named = set(re.findall(r"\$\{?(\w+)", repr(lines)))
        lines += [[value] for name, value in os.environ.items() if name in named or _SECRET_NAME.search(name)]
    secrets = sorted({pattern for words in lines for pattern in _patterns(words)}, key=lambda p: (-len(p), p))
    repeated, private = (
        re.compile("|".join(secrets) or "(?!)"),
        "\n".join(w for words in lines for w in words),
    )
    home = Path.home()
    starts = {Path.cwd(), *(Path(rig.directory) for rig in rigs)} - {*home.parents, Path("/")}
    inside = "|".join(re.escape(f"{start}/") for start in sorted(starts, reverse=True)) or "(?!)"

    def remnant(found: re.Match[str]) -> str:
        """What a message that was cut short holds of a secret."""
        return HIDDEN if found[0] in private and not re.fullmatch("[A-Z]?[a-z]+", found[0]) else found[0]

    def censor(text: str) -> str:
        if text.startswith(_COMMAND):
            program, rest = _words(text)
            return _COMMAND + program + f" {HIDDEN}" * bool(rest)
        text = re.sub("[A-Za-z0-9]{6,}", remnant, repeated.sub(HIDDEN, text))
        text = _QUERY.sub(rf"\1{HIDDEN}", _LOGIN.sub(f"{HIDDEN}@", text))
        text = re.sub(rf"{_PATH_START}(?:{inside})(?=[^\s/])", "", text)
        if ": " not in text:  # it is no sentence, so its spaces may be a folder's
            text = _LONE_PATH.sub(rf"\1{HIDDEN}/", text)
        text = re.sub(rf"{_PATH_START}{re.escape(str(home))}(?![\w.-])", "~", text) if home.name else text
        return re.sub(f"{HIDDEN}(?: ?{HIDDEN})+", HIDDEN, _FOLDERS.sub(f"{HIDDEN}/", text))

    return censor


def _words(use: str) -> tuple[str, list[str]]:
    """The name of a command's program, and its other words."""
    try:
        words = shlex.split(use.removeprefix(_COMMAND))
    except ValueError:
        return HIDDEN, use.split()
    for place, word in enumerate(words):
        if word.startswith("-"):  # a flag of env's, after which any word may be a value
            break
        if "=" not in word and Path(word).name != "env":
            return Path(word).name, [*words[:place], *words[place + 1 :]]
    return "env", words


def _patterns(words: list[str]) -> Iterator[str]:
    """How a message may repeat these words: whole or in parts, escaped or decoded."""

    def pattern(*texts: str) -> str:
        escaped = (re.sub(r"\W", lambda sign: r"\\?" + re.escape(sign[0]), text) for text in texts)
        joined = r"\W{1,4}".join(escaped)
        is_common = re.fullmatch(r"[a-z]+|\d+", texts[-1]) or len(texts[-1]) < _SHORTEST_SECRET
        return rf"(?<![A-Za-z0-9]){joined}(?![A-Za-z0-9])" if is_common else joined

    for word in words:
        parts = [part for part in _SEPARATORS.split(word) if part]
        attached = word[2:] if re.match(r"-\w", word) else ""  # as in -pPASSWORD
        whole = {word, word.partition("=")[2], attached, *parts, *map(unquote, parts)}
        yield from (pattern(text) for text in whole if len(text) >= _SHORTEST_SECRET)
    for name, value in pairwise(part for word in words for part in _SEPARATORS.split(word) if part):
        if _SECRET_NAME.search(name):
            yield pattern(value)
        if name.startswith("-"):
            yield pattern(name, value)


def _is_plain(choice: Choice, key: str) -> bool:
    """Whether an option can be shown: a number, or a word or a file that none of the user's code is given."""
    value = choice.options[key]
    if _SECRET_NAME.search(key):
        return False
    if isinstance(value, str):
        return choice.kind not in ("python", "command") and bool(_PLAIN_OPTION.fullmatch(value))
    return all(isinstance(item, int | float) for item in (value if isinstance(value, list) else [value]))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif not isinstance(value, bool):
        yield str(value)
