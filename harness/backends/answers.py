"""What a user's function or command answers, as the fields from which `traces.run_of` makes a `Run`.

Nothing odd in an answer may pass for a good run, and nothing may erase a violation. So whatever is wrong becomes
the run's error, and the measures are handed on beside it.
"""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...scenarios.limits import ANSWER_BYTES, MEASURES, TRACED_ANSWER_BYTES, size_text
from ...scenarios.space import Space

#: Any other status is no pass: a list of the ways to say "failed" could never be whole.
_WENT_WELL = re.compile(
    "|ok(ay)?|pass(ed)?|success(ful)?|succeeded|done|completed?|finished|arrived|valid|normal|good|fine|safe|0|200"
)
_NO_ERROR = re.compile("|none|null|false|no( errors?)?|ok|0")
_MESSAGES = ("error", "errors", "exception")
#: The value with which each says that the run went wrong.
_FLAGS = {"success": False, "ok": False, "valid": False, "failed": True, "timeout": True, "timed_out": True}
_READ = ("status", "signature", "trace", *_MESSAGES, *_FLAGS)
_MOST_UNUSED = 20

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_OBJECT_START = re.compile(r"""^[ \t\ufeff]*(\{)\s*(?:["'}]|\Z)""", re.MULTILINE)
_NUMBER = r"""["']?(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|-?[Ii]nf(?:inity)?)["']?\s*[,}]"""
_OBJECTS_TRIED = 2_000  # from the end; each that fails costs a pass over the text


def fields_of_answer(answer: object, required: Collection[str]) -> dict[str, Any]:
    """`required` are the measures that the space names. Of the other keys, what is no number is `unused`."""
    if not isinstance(answer, Mapping):
        return {"error": f"returned {type(answer).__name__}, not a dict of measures"}
    given = {str(name): value for name, value in answer.items()}
    said = {name.casefold(): value for name, value in given.items() if name not in required}
    problems = list(_complaints(said))
    if len(given) > MEASURES:
        problems.append(f"returned more than {MEASURES:,} measures, which is the limit")
        given = {name: given[name] for name in (*required, "duration_s") if name in given}

    measures, unused = {}, []
    for name, value in given.items():
        number, is_text = _number(value), isinstance(value, str | bytes)
        is_needed = value is not None and (name in required or name == "duration_s")
        if is_needed and (number is None or is_text):
            problems.append(f"returned no number for '{name}', but {value!r:.80}")
        if number is not None and (name in required or not is_text):
            measures[name] = number
        elif not is_needed and name.casefold() not in _READ:
            unused.append(_unused(name, value))
    if said.get("signature") is not None and not isinstance(said["signature"], str):
        unused.append(f"signature: is {said['signature']!r:.40}. It must be text.")
    duration_s = measures.pop("duration_s", None)
    return {
        "measures": measures,
        "duration_s": duration_s,
        "error": "; ".join(problems) or None,
        "invalid": _word(said.get("status")) == "invalid",
        "signature": signature if isinstance(signature := said.get("signature"), str) else None,
        "trace": None if "trace" in measures else said.get("trace"),
        "unused": tuple(unused[:_MOST_UNUSED]),
    }


def _unused(name: str, value: object) -> str:
    if isinstance(value, str | bytes):
        return f"{name:.80}: is the text {value!r:.40}. A measure is a number, true or false."
    belongs = " A series over time belongs in `trace`." * hasattr(value, "__len__")
    return (
        f"{name:.80}: is {'empty' if value is None else f'a {type(value).__name__}'}, not a number.{belongs}"
    )


def answer_keys(space: Space) -> tuple[str, ...]:
    """What tells an answer from the other objects that a program prints."""
    return (*space.measures, *["trace"] * any(r.formula for r in space.requirements))


def fields_of_output(text: str, space: Space) -> dict[str, Any]:
    """The answer is the last JSON object that starts a line and has a measure of the space.

    Simulators print before it and after it, JSON too. But what follows must not look like a later answer.
    """
    required = space.measures
    marks = answer_keys(space)
    text = _COLOUR.sub("", text).replace("\r", "\n")  # a progress bar ends its lines with \r
    answer: dict[str, Any] = {}
    afterwards: list[dict[str, Any]] = []
    answer_start, answer_end, broken = 0, 0, ""
    for found, start, end in _objects(text):
        if isinstance(found, str):
            broken = found
        elif any(name in found for name in marks):
            answer, answer_start, answer_end, afterwards, broken = found, start, end, [], ""
        else:
            afterwards.append(found)

    fields = fields_of_answer(answer or (afterwards[-1] if afterwards else {}), required)
    measures, problems = fields["measures"], [fields["error"]]
    for later in afterwards if answer else ():
        if _word(later.get("status")) in ("error", "invalid", "failed", "timeout") or later.get("error"):
            verdict = fields_of_answer(later, required)
            problems.append(verdict["error"])
            fields["invalid"] |= verdict["invalid"]
    strays = _stray_measures(text[answer_end:], required)
    if broken or strays.items() - measures.items() or not (answer or afterwards):
        problems.append(_no_answer(broken or text.rstrip().rpartition("\n")[2]))

    # Where the answer is in doubt, a violation that was printed before or after it still counts.
    before = _stray_measures(text[:answer_start], [name for name in required if name not in measures])
    for requirement in space.targets:
        name = requirement.measure
        if requirement.margin(value := (before | strays).get(name, math.nan)) <= 0:
            measures[name] = value
    return fields | {"error": "; ".join(filter(None, problems)) or None}


def _complaints(said: Mapping[str, Any]) -> Iterator[str]:
    """How the rig itself says that the run went wrong. A float called `error` is a measure."""
    messages = [
        value if isinstance(value, str) else f"returned {name} = {value!r:.400}"
        for name in _MESSAGES
        if isinstance(value := said.get(name), str | int | list | dict | BaseException)
        and value
        and not _NO_ERROR.fullmatch(_word(value))
    ]
    if messages:
        yield from messages
    elif not _WENT_WELL.fullmatch(status := _word(said.get("status"))) and status != "true":
        advice = (
            "" if status in ("error", "invalid") else ', where a run that went well has "ok" or no status'
        )
        yield f"returned the status {said['status']!r:.80}{advice}"
    else:
        for name, bad in _FLAGS.items():
            if _word(said.get(name)) in (_word(bad), *(() if bad else ("0",))):
                yield f"returned {name} = {_word(bad)}"


def _word(value: object) -> str:
    return "" if value is None else str(getattr(value, "name", value)).strip().casefold().removesuffix(".0")


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    except Exception:  # an array or a tensor refuses in its own way
        return None


def _objects(text: str) -> Iterator[tuple[dict[str, Any] | str, int, int]]:
    """Each object that starts a line, and where it starts and ends. One that is no JSON comes as its first line."""
    decoder, end = json.JSONDecoder(), 0
    for start in [found.start(1) for found in _OBJECT_START.finditer(text)][-_OBJECTS_TRIED:]:
        if start >= end:
            try:
                found, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                found, end = text[start : start + 200].partition("\n")[0], getattr(error, "pos", start)
            yield found, start, end


def _stray_measures(text: str, required: Collection[str]) -> dict[str, float]:
    """Required measures in text that is no JSON, as when C prints `nan` elsewhere in it, or a kill cuts it short."""
    strays = {}
    for name in required:
        for number in re.findall(f"""["']{re.escape(name)}["']\\s*:\\s*{_NUMBER}""", text)[-1:]:
            strays[name] = float(number)
    return strays


def _no_answer(line: str) -> str:
    if len(line) >= ANSWER_BYTES:
        plain, traced = size_text(ANSWER_BYTES), size_text(TRACED_ANSWER_BYTES)
        return f"printed a line of more than {plain} that is no answer. With a trace, one may have {traced}"
    found = f"printed {line[:200]!r}" if line else "printed nothing on stdout"
    return f"{found}, where a valid JSON object of measures was expected"
