"""Turning options into a plan: a new one, or a stored comparison with more in it."""

from pathlib import Path
from typing import Any, TypedDict

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.io.spelling import fold
from ...scenarios.sources.toml import space_to_dict
from ...scenarios.space import Space
from ..budget import Budget, whole_number
from ..engine.executors.ray import checked_address
from ..engine.plan import MOST_GENERATORS, Command, Plan, Prior, RayOptions, Rig
from ..plugins.config import Choice, Config
from ..plugins.registry import BACKENDS
from .setup import (
    Names,
    PathLike,
    choose_rig,
    choose_space,
    describe_prior,
    finding_crashes,
    formulas,
    names,
    with_python,
)

DEFAULT_REPETITIONS = 20
#: Stands for the generator of `evaluate`.
TABLE = Choice(name="table", use="table")
#: And for that of `estimate`.
SAMPLER = Choice(name="estimate", use="estimate")
_MOST_REPETITIONS = 100_000
_MOST_WORKERS = 1024


class RigOptions(TypedDict, total=False):
    """The options of every command that runs tests, named like their flags. None means the default."""

    backend: str | None
    space: PathLike | Space | None
    target: Names | None
    require: Names | None
    seed: int | None
    workers: int | None
    ray: str | None
    driver: str | None
    python: PathLike | None
    crash_is_finding: bool | None
    reference: str | None
    timeout: str | None
    retries: int | None
    max_errors: int | None
    config: PathLike | None
    label: str | None


class SessionOptions(RigOptions, total=False):
    """Those of `run` and `compare`."""

    budget: str | None
    tests: int | None
    prior: PathLike | int | None
    rehearse: str | None
    until_dry: int | None


def make_plan(
    command: Command,
    generators: Names,
    repetitions: int | None,
    options: RigOptions,
    stored: Plan | None = None,
) -> Plan:
    """An option that is left out takes its value from the `stored` plan, if there is one."""
    known = (RigOptions if command == "evaluate" else SessionOptions).__annotations__
    for key in options:
        if key not in known:
            raise unknown_name("option", key, known, command)
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    config = Config.load(given.get("config"))
    fields: dict[str, Any] = (
        dict(stored) if stored else {"prior": Prior(), "repetitions": DEFAULT_REPETITIONS}
    )
    fields["command"] = command

    if not stored or given.keys() & {"budget", "tests"}:
        fields["budget"] = Budget.parse(given.get("budget"), given.get("tests"))
    if repetitions is not None:
        asked = whole_number(repetitions, "--repetitions", 1, _MOST_REPETITIONS)
        fields["repetitions"] = max(asked, stored.repetitions if stored else 0)
    if "seed" in given:
        fields["seed"] = whole_number(given["seed"], "--seed", 0)
    if "until_dry" in given:
        if command not in ("run", "compare"):
            raise InputError(f"--until-dry: ends a search, and {command} is none. Leave it out.")
        fields["until_dry"] = whole_number(given["until_dry"], "--until-dry", 1)
    if "label" in given:
        fields["label"] = given["label"].encode(errors="replace").decode()
    if "prior" in given:
        fields["prior"] = describe_prior(given["prior"])
    fields |= engine_settings(config, given, command)
    if command in ("evaluate", "estimate"):
        fields["generators"] = (TABLE if command == "evaluate" else SAMPLER,)
    else:
        fields["generators"] = _choose_generators(
            names(generators), config, stored.generators if stored else ()
        )
    if command == "regress" and "rehearse" in given:
        raise InputError("--rehearse: regress does not rehearse. Leave it out.")
    fields |= choose_rigs(config, given, [choice.name for choice in fields["generators"]], stored)
    if command == "regress" and "reference" in given:
        raise InputError("--reference: regress holds failures against the old version. Leave it out.")
    if command != "regress" and (not stored or "reference" in given):
        fields["reference"] = _choose_reference(
            config, fields["rig"], given.get("reference"), fields.get("rigs", 1)
        )
    fields |= with_users_code(fields, given, stored)
    fields["flags"] = flags_with(stored.flags if stored else {}, given)
    space = given.get("space", stored and stored.load_space())
    fields["space"] = space_to_dict(
        choose_space(fields["rig"], space, given.get("target"), given.get("require"))
    )
    plan = Plan(**fields)
    return (
        plan.model_copy(update={"rig": plan.rig.running(plan.load_space())})
        if "source" in plan.space
        else plan
    )


def check_plan(rig: Rig, space: Space, config: Config, **given: Any) -> Plan:
    """For the few runs of a replay or of a verification."""
    settings = engine_settings(config, given, "check")
    return Plan(
        command="check",
        generators=(),
        repetitions=1,
        space=space_to_dict(space),
        rig=rig.running(space),
        budget=Budget(),
        **settings,
    )


def engine_settings(config: Config, given: dict[str, Any], command: Command) -> dict[str, Any]:
    """The fields of a plan that say where its tests run, and when errors stop them."""
    fields: dict[str, Any] = {}
    if (workers := given.get("workers")) is not None:
        whole_number(workers, "--workers", 1, _MOST_WORKERS)
        fields["rigs"] = 1 if command == "compare" else workers
    if given.get("max_errors") is not None:
        fields["max_errors"] = whole_number(given["max_errors"], "--max-errors", 0)
    if given.get("ray") is not None:
        fields["ray_address"] = checked_address(given["ray"])
    if (section := config.ray())[0]:
        fields["ray"] = RayOptions.parse(*section)
    return fields


def choose_rigs(
    config: Config, given: dict[str, Any], generators: list[str], stored: Plan | None
) -> dict[str, Any]:
    """The plan's rig and those for rehearsals. `--driver` goes to each that takes one."""
    timeout = given.get("timeout")
    rig = choose_rig(
        config, given.get("backend"), None, timeout, given.get("retries"), stored.rig if stored else None
    )

    def for_rehearsals(backend: str | None, before: Rig | None, place: str) -> Rig | None:
        if backend is None and before is None:
            return None
        try:
            chosen = choose_rig(config, backend, stored=before)
        except InputError as error:
            raise InputError(str(error).replace("--backend", place, 1)) from None
        return chosen.model_copy(update={"timeout_s": rig.timeout_s, "retries": 0})

    rehearsal = for_rehearsals(given.get("rehearse"), stored.rehearsal if stored else None, "--rehearse")
    own = {}
    for name in generators:
        before = stored.own_rehearsals.get(name) if stored else None
        if found := for_rehearsals(
            config.rehearsal(name),
            before,
            f"--config, [generators.{name}] rehearse",
        ):
            own[name] = found
    if (driver := given.get("driver", stored and stored.flags.get("driver"))) is not None:
        cheap = [rehearsal, *own.values()] if rehearsal else own.values()
        if rig.takes_driver or not any(other.takes_driver for other in cheap):
            rig = choose_rig(config, None, driver, stored=rig)
        rehearsal = rehearsal and _driven(config, rehearsal, driver)
        own = {name: _driven(config, other, driver) for name, other in own.items()}
    return {"rig": rig, "rehearsal": rehearsal, "own_rehearsals": own}


def with_users_code(fields: dict[str, Any], given: dict[str, Any], stored: Plan | None) -> dict[str, Any]:
    """The rigs among a plan's `fields`, each with --python and --crash-is-finding."""
    own = fields["own_rehearsals"]
    named = {name: fields[name] for name in ("rig", "reference", "rehearsal") if fields.get(name)}
    rigs = [*named.values(), *own.values()]
    if (python := given.get("python")) is not None:
        rigs = with_python(rigs, python)
    elif stored:
        rigs = [rig.model_copy(update={"python": stored.rig.python}) for rig in rigs]
    if given.get("crash_is_finding") or rigs[0].crash_is_finding:
        rigs = [finding_crashes(rig) for rig in rigs]
    return dict(zip(named, rigs, strict=False)) | {
        "own_rehearsals": dict(zip(own, rigs[len(named) :], strict=True))
    }


def _choose_reference(config: Config, rig: Rig, named: str | None, rigs: int) -> Rig | None:
    """On a backend that takes a driver, a `python:` or `command:` reference is a driver too."""
    name = rig.declared.default_reference if named is None else named.strip()
    if name is None or fold(name) == "none" or (named is None and name == rig.driver):
        return None
    kind = name.partition(":")[0]
    is_backend = config.defines(name) or (kind in BACKENDS.names() and kind not in ("python", "command"))
    if rig.takes_driver and not (is_backend and name not in rig.declared.built_in_drivers):
        reference = choose_rig(config, None, name, stored=rig)
    else:
        try:
            reference = choose_rig(config, name).model_copy(
                update={"timeout_s": rig.timeout_s, "retries": rig.retries}
            )
        except InputError as error:
            raise InputError(str(error).replace("--backend", "--reference", 1)) from None
    if rigs > 1 and reference.declared.is_exclusive and reference.backend == rig.backend:
        raise InputError(
            "--reference: would share a rig with a running test. Give it a backend of its own, or use one worker."
        )
    return reference


def _driven(config: Config, rig: Rig, driver: str) -> Rig:
    return choose_rig(config, None, driver, stored=rig) if rig.takes_driver else rig


def flags_with(earlier: dict[str, str], given: dict[str, Any]) -> dict[str, str]:
    """The options as a command line would give them. Those that change no result are left out."""
    flags = dict(earlier)
    for name in SessionOptions.__annotations__:
        if (value := given.get(name)) is None or name in ("workers", "ray", "tests", "crash_is_finding"):
            continue
        if isinstance(value, Space):
            value = value.name  # its file, if it has one, is not known
        if name == "require" and not (
            value := "\n".join(text.replace("\n", " ") for text in formulas(value))
        ):
            continue
        text = ",".join(names(value)) if name == "target" else str(value)
        flags[name] = text.encode(errors="replace").decode()
    return flags


def _choose_generators(wanted: list[str], config: Config, stored: tuple[Choice, ...]) -> tuple[Choice, ...]:
    if not wanted and not stored:
        raise InputError("--generators: names no generator. Write, for instance, --generators random,rbst.")
    if garbled := [name for name in wanted if not name.isprintable()]:
        raise InputError(
            f"--generators: {garbled[0]!a} cannot stand in a table. Name a variant of it in --config."
        )
    # In a table, letter case does not tell two generators apart.
    known = [
        fold(name) for name in (*wanted, *(choice.name for choice in stored if choice.name not in wanted))
    ]
    if repeated := [name for name in wanted if known.count(fold(name)) > 1]:
        raise InputError(
            f"--generators: names {repeated[0]} twice. For two settings of it, name variants in --config."
        )
    chosen = {choice.name: choice for choice in stored}
    for name in wanted:
        if name not in chosen:
            chosen[name] = config.generator(name)
        elif config.defines(name) and config.generator(name) != chosen[name]:
            raise InputError(
                f"--config: {name} has other settings than it ran with. Give the new ones a new name."
            )
    if len(chosen) > MOST_GENERATORS:
        raise InputError(f"--generators: a comparison holds at most {MOST_GENERATORS}. Split it in two.")
    return tuple(chosen.values())


def _identity(rig: Rig | None) -> tuple[Choice, str | None] | None:
    return None if rig is None else (rig.backend, rig.driver)


def refuse_changes(stored: Plan, plan: Plan, folder: Path, held: str = "a comparison") -> None:
    """Sessions can be compared only if they ran under the same conditions."""
    old_space, new_space = stored.load_space(), plan.load_space()
    conditions = {
        "--backend": (stored.rig.backend, plan.rig.backend, stored.rig.backend.name),
        "--driver": (stored.rig.driver, plan.rig.driver, stored.rig.driver or "the default"),
        "--python": (stored.rig.python, plan.rig.python, stored.rig.python or "none"),
        "--crash-is-finding": (
            stored.rig.crash_is_finding,
            plan.rig.crash_is_finding,
            "on" if stored.rig.crash_is_finding else "off",
        ),
        "--target": (old_space.target, new_space.target, ",".join(old_space.target)),
        "--space": (old_space, new_space, f"'{old_space.name}' as it was then"),
        "--budget or --tests": (stored.budget, plan.budget, stored.budget),
        "--until-dry": (stored.until_dry, plan.until_dry, stored.until_dry or "none"),
        "--prior": (stored.prior, plan.prior, stored.prior),
        "--rehearse": (
            *map(_identity, (stored.rehearsal, plan.rehearsal)),
            stored.flags.get("rehearse", "none"),
        ),
        "--config": (
            *([_identity(p.own_rehearsals.get(g.name)) for g in stored.generators] for p in (stored, plan)),
            "a generator rehearsed elsewhere",
        ),
        "--reference": (
            *map(_identity, (stored.reference, plan.reference)),
            stored.flags.get("reference", "the default"),
        ),
        "--seed": (stored.seed, plan.seed, stored.seed),
        "--label": (stored.label, plan.label, stored.label or "none"),
    }
    for flag, (old, new, shown) in conditions.items():
        if old != new:
            raise InputError(
                f"--out {folder}: holds {held} with another {flag} ({shown}). To add to it, leave "
                f"that flag out. For a new {held.split()[-1]}, name another folder."
            )
