import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from support import make_space, write

from hairpin.causal.effects.dataset import gather
from hairpin.causal.effects.experiment import Experiment, RunsSpentError
from hairpin.causal.explanation import explain_runs
from hairpin.causal.fixes.find import find_fixes
from hairpin.causal.modes.rules import Clause
from hairpin.harness.engine.sources import Proposals
from hairpin.harness.plugins.config import Choice
from hairpin.harness.plugins.registry import GENERATORS, generator_class
from hairpin.scenarios import InputError, Outcome, load_space
from hairpin.scenarios.expressions import Expression, quoted
from hairpin.scenarios.operating_conditions import OperatingConditions
from hairpin.scenarios.sources.toml import requiring, space_from_dict, space_to_dict

UNIT = {"min": 0.0, "max": 1.0}
SAFE = {"safe": {"measure": "gap", "above": 0}}
ROWS = [("car", 10, 1.5), ("car", 20, 2.5), ("bus", 20, 3.5), ("van", 30, 2.5)]


def constrained(variables, *constraints):
    return make_space(variables, SAFE, constraints=[*constraints])


def from_file(folder, variables, *constraints):
    text = f"constraints = {list(constraints)!r}\n[variables]\n{variables}\n"
    return load_space(
        write(folder / "s.toml", text + '[requirements]\nsafe = { measure = "gap", above = 0 }')
    )


#: 1% of x and y are allowed, and 4 of the 27 combinations of the last three.
NARROW = constrained(
    {"x": UNIT, "y": UNIT, "drift": {"min": 1e-6, "max": 1e-2, "log": True}}
    | {name: {"values": list(dict.fromkeys(values))} for name, *values in zip("abc", *ROWS, strict=True)},
    "abs(x - y) < 0.005",
    f"(a, b, c) in {ROWS}",
)


def is_allowed(s):
    return abs(s["x"] - s["y"]) < 0.005 and (s["a"], s["b"], s["c"]) in ROWS


def gap(s):
    return 0.8 - s["x"] + 0.15 * (s["a"] != "bus")


def random_formula(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "2", "0.5", "-3"])
    forms = ["({} + {})", "({} - {})", "{} * {}", "min({}, {})", "abs({})", "-{}", "({} % 3)", "({}) ** 2"]
    forms += ["({} < {} <= {})", "({} > 0 and not {} == 2)", "({} if {} >= 1 else {})", "({} in [1, 2, -3])"]
    return rng.choice(forms).format(*(random_formula(rng, depth - 1) for _ in range(3)))


def test_expressions_mean_what_they_do_in_python():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (2, 20)).astype(float)
    for _ in range(150):
        text = random_formula(rng, 3)
        expected = [eval(text, {"a": x, "b": y}) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
        assert (Expression.parse(text, "").value({"a": a, "b": b}) == np.array(expected)).all(), text


@pytest.mark.parametrize("name", ["gap m", "class", "a`b", "true", "gap (m) ≥", "it's", "ego.speed", "ﬁ"])
def test_any_name_can_be_quoted(name):
    assert Expression.parse(f"{quoted(name)} ≥ 1", "").names == (name,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('file')", "no function 'open'"),
        ("side.upper() == 'LEFT'", "cannot be read"),
        ("x = 1", "Compare with =="),
        ("x > 0 && x < 1", "Write and, or and not"),
        ("x > 0,5", "decimal point"),
        ("x ^ 2 > 0", r"power with \*\*"),
        ("side == 'lefft'", "never 'lefft'"),
        ("side == left", "Put it in quotes"),
        ("side > 1", "computes with text"),
        ("xx > 1", "Did you mean 'x'"),
        ("x + 1", "not a condition"),
        ("x" + " + x" * 500 + " > 0", "nested too deeply"),
        ("x > 2", "none of 2,000,000"),
        ("side == 'left' and side == 'right'", "no scenario meets"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_constraint_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, 'x = { min = 0, max = 1 }\nside = { values = ["left", "right"] }', text)


def test_labels_steps_and_logs_survive_the_store(tmp_path):
    variables = """road = { values = [0, 1], labels = ["straight", "junction"] }
    rain = { min = 0.0, max = 1.05, step = 0.1 }
    depth = { values = [1, 2], when = { rain = { min = 0.85 } } }
    drift = { min = 1e-6, max = 1e-2, log = true }"""
    space = from_file(tmp_path, variables, "Road == 'junction' or rain <= 0.3")
    assert space_from_dict(space_to_dict(space), "stored") == space
    drawn = space.decode(space.sample(np.random.default_rng(0), 3000))
    assert {s["rain"] for s in drawn} == {n / 10 for n in range(11)}
    assert {s["rain"] for s in drawn if s["road"] == 0} == {0, 0.1, 0.2, 0.3}
    assert {s["rain"] for s in drawn if s["depth"] == 2} == {0.9, 1.0}
    assert stats.kstest([math.log10(s["drift"]) for s in drawn], stats.uniform(-6, 4).cdf).pvalue > 0.01
    assert space.cells(space.encode([drawn[0] | {"drift": 1e-4}]))[0, 3] == 2
    assert space.from_unit(np.array([[0.0] * 4, [1.0] * 4]))[:, 3].tolist() == [1e-6, 1e-2]


def test_a_finite_space_is_counted_listed_and_drawn_as_brute_force_would():
    variables = {
        "a": {"min": 0, "max": 4, "integer": True},
        "b": {"values": [1, 2, 3], "when": {"a": [1, 2]}},
        "c": {"min": 0, "max": 1, "step": 0.5},
        "d": {"values": ["p", "q"]},
        "e": {"values": [True, False]},
    }
    space = constrained(variables, "a + b > 4 * c", "(d, c) in [('p', 0), ('p', 1), ('q', 0.5)]")
    shares = Counter(
        (a, b if a in (1, 2) else 1, c, d, e)
        for a, b, c, d, e in itertools.product(range(5), (1, 2, 3), (0, 0.5, 1), "pq", (True, False))
        if a + (b if a in (1, 2) else 1) > 4 * c and (d == "q") == (c == 0.5)
    )
    assert space.size == len(shares)
    assert sorted(tuple(s.values()) for s in space.decode(space.enumerate())) == sorted(shares)
    drawn = Counter(tuple(s.values()) for s in space.decode(space.sample(np.random.default_rng(0), 6000)))
    expected = [6000 * count / shares.total() for count in shares.values()]
    assert stats.chisquare([drawn[key] for key in shares], expected).pvalue > 0.01


def test_spaces_whose_box_is_huge_are_counted_exactly():
    whole = {"min": 1, "max": 3000, "integer": True}
    assert constrained({"a": whole, "b": whole}, "a < b").size == math.comb(3000, 2)
    twelve = {f"v{n}": {"min": 1, "max": 14, "integer": True} for n in range(12)}
    assert constrained(twelve, " < ".join(twelve)).size == math.comb(14, 12)


def test_draws_from_a_continuous_region_are_even():
    points = constrained({"x": UNIT, "y": UNIT}, "y < x / 50").sample(np.random.default_rng(0), 2000)
    assert stats.kstest(points[:, 0], lambda x: x**2).pvalue > 0.01


@pytest.mark.parametrize("name", GENERATORS.names())
def test_no_generator_proposes_what_a_constraint_forbids(name):
    cheap = {"rbst-paper": {"samples": 50}, "surrogate-ga": {"generations": 2, "networks": 1}}
    generator, asked = generator_class(name)(NARROW, 0, options=cheap.get(name)), []
    for _ in range(25 if name == "scout" else 9):
        (scenario,) = generator.ask(1)
        generator.tell(Outcome(scenario, {"gap": gap(scenario)}, 1.0))
        asked.append(scenario)
    assert all(map(is_allowed, asked))
    assert len({str(scenario) for scenario in asked}) == len(asked)


def test_a_generator_that_knows_nothing_of_constraints_is_held_to_them(tmp_path):
    write(
        tmp_path / "blind.py",
        "from hairpin.scenarios import Generator\n"
        "class Blind(Generator):\n"
        "    def ask(self, n): return self.space.decode(self.space.from_unit(self.rng.random((n, 6))))\n",
    )
    proposals = Proposals(Choice(name="blind", use="python:blind.py:Blind"), NARROW, 0, []).ask(30)
    assert [is_allowed(proposal.scenario) for proposal in proposals] == [True] * 30


def test_fixes_and_experiments_run_only_what_is_allowed():
    points, ran = NARROW.sample(np.random.default_rng(0), 60), []

    def margins(rows, seed=None):
        ran.extend(NARROW.decode(rows))
        return np.array([[gap(scenario)] for scenario in NARROW.decode(rows)])

    def verify(scenario, repeat):
        ran.append(scenario)
        return Outcome(scenario, {"gap": gap(scenario)})

    known, original = margins(points), np.array([0.9, 0.9, 1e-3, 1, 1, 2])  # a bus
    found = find_fixes(NARROW, points, known, original, ["safe"], verify, lambda: 160 - len(ran))
    verified = [fix for fix in found.fixes if fix.verified]
    assert verified and all(gap(fix.scenario) > 0 and is_allowed(fix.scenario) for fix in verified)
    experiment, before = Experiment(NARROW, gather(points, known, 0), margins, 0), len(ran)
    experiment.carry_out(range(6), lambda column: len(ran) < before + 60)
    assert len(ran) > before and all(map(is_allowed, ran))
    # `a` never changes by itself, so the experiment must not find it idle.
    assert experiment.measurement(3, (0,)).sweeps == 0 < experiment.measurement(2, (0,)).sweeps


def test_further_runs_clear_no_variable_that_constraints_kept_from_its_effect():
    whole = {"min": 1, "max": 6, "integer": True}
    space = constrained({"a": whole, "b": whole, "idle": UNIT}, "(a > 3) == (b > 3)")

    class Further(list):
        frozen = ()

        def run(self, points, seed):
            if len(self) > 200:
                raise RunsSpentError
            self.extend(points)
            return np.sign(3.5 - points[:, :1])

        def even_sample(self):
            return np.empty((0, 3)), np.empty((0, 1))

    points = space.sample(np.random.default_rng(0), 40)
    found = explain_runs(space, points, np.sign(3.5 - points[:, :1]), further=Further())
    assert {cause.variable for cause in found.causes if cause.matters} == {"a", "b"}


def test_operating_conditions_draw_the_rows_of_a_list_that_allows_next_to_nothing():
    names, rows = "abcdefghij", [tuple(range(first, first + 10)) for first in range(8)]
    variables = {name: {"min": 0, "max": 20, "integer": True} for name in names}
    space = constrained(variables | {"x": UNIT}, f"({', '.join(names)}) in {rows}")
    drawn = Counter(map(tuple, OperatingConditions(space).sample(np.random.default_rng(0), 800)[:, :10]))
    assert drawn.keys() == set(rows) and stats.chisquare([*drawn.values()]).pvalue > 0.01


def test_a_rule_on_steps_reads_as_an_interval():
    space = constrained({"rain": {"min": 0, "max": 1, "step": 0.1}})
    said = [Clause(0, *ends).describe(space) for ends in ((0, 3), (2.5, 7), (8, math.inf), (4, 4))]
    assert said == ["rain <= 0.3", "0.3 <= rain <= 0.7", "rain >= 0.8", "rain == 0.4"]


def test_require_adds_targets_and_keeps_the_meaning_of_each_sign():
    space = requiring(NARROW, ["0 <= `head way` < 5", "hits <= 0"])
    fine = {"gap": 1, "head way": 0, "hits": 0}
    assert space.broken(fine) == []
    assert space.broken(fine | {"head way": 5, "hits": 1}) == ["`head way` < 5", "hits <= 0"]
    assert space.broken(fine | {"head way": -1e-9}) == ["`head way` >= 0"]
    assert [r.bound for r in space.targets] == ["above 0", "at least 0", "below 5", "at most 0"]
