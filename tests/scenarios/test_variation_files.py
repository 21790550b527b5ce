import itertools
import json
import math
import operator
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import at_test, cli, interrupted, write

from hairpin import harness
from hairpin.scenarios import InputError, load_space
from hairpin.scenarios.expressions import Expression
from hairpin.scenarios.operating_conditions import OperatingConditions
from hairpin.scenarios.sources.openscenario.concrete import ConcreteScenarios
from hairpin.scenarios.sources.openscenario.formulas import translated

HEADER = '<FileHeader revMajor="1" revMinor="3" date="2024-01-01T00:00:00" description="d" author="a"/>'
TEMPLATE = f"""<?xml version='1.0' encoding='utf-8'?>
<!-- A licence -->
<OpenSCENARIO xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="x.xsd">
  {HEADER}
  <ParameterDeclarations>
    <ParameterDeclaration name="Speed_kph" parameterType="double" value="50"/>
    <ParameterDeclaration name="Model" parameterType="string" value="car"/>
    <ParameterDeclaration name="Length" parameterType="double" value="4.5"/>
    <ParameterDeclaration name="Brakes" parameterType="boolean" value="false"/>
    <ParameterDeclaration name="Road" parameterType="string" value="../roads/a.xodr"/>
    <ParameterDeclaration name="Lane" parameterType="string" value="-1">
      <ConstraintGroup><ValueConstraint rule="lessThan" value="0"/></ConstraintGroup>
    </ParameterDeclaration>
    <ParameterDeclaration name="_speed" parameterType="double" value="${{$Speed_kph/3.6}}"/>
    <ParameterDeclaration name="Gap" parameterType="unsignedInt" value="10"/>
    <ParameterDeclaration name="_headway" parameterType="double" value="${{($Gap - $Length) / $_speed}}">
      <!-- near or far -->
      <ConstraintGroup>
        <ValueConstraint rule="greaterThan" value="0.2"/><ValueConstraint rule="lessOrEqual" value="1"/>
      </ConstraintGroup>
      <ConstraintGroup><ValueConstraint rule="greaterThan" value="${{pow(2, 1)}}"/></ConstraintGroup>
    </ParameterDeclaration>
  </ParameterDeclarations>
  <CatalogLocations><VehicleCatalog><Directory path="..\\catalogs"/></VehicleCatalog></CatalogLocations>
  <RoadNetwork><LogicFile filepath="$Road"/><SceneGraphFile filepath="Town01"/></RoadNetwork>
  <Entities/>
  <Storyboard><Init><Actions/></Init></Storyboard>
</OpenSCENARIO>
"""
BODIES = [("car", 4.5), ("bus & coach", 12.0), ("van", 6.0), ("van", 4.5)]


def one(name, content):
    tag = "DeterministicSingleParameterDistribution"
    return f'<{tag} parameterName="{name}">{content}</{tag}>\n'


def among(name, *values):
    return one(
        name, "<DistributionSet>" + "".join(f'<Element value="{v}"/>' for v in values) + "</DistributionSet>"
    )


def between(low, high):
    return f'<Range lowerLimit="{low}" upperLimit="{high}"/>'


DETERMINISTIC = f"""<Deterministic>
{one("Speed_kph", f'<DistributionRange stepWidth="20">{between(10, 75)}</DistributionRange>')}
{one("Gap", f'<DistributionRange stepWidth="5.0">{between(5, "${4 * 5}")}</DistributionRange>')}
{among("Lane", -1, -2, 1, -1)}{among("Brakes", "true", "false")}{among("Road", "../roads/a.xodr", "../roads/b.xodr")}
<DeterministicMultiParameterDistribution><ValueSetDistribution>
  <ParameterValueSet><ParameterAssignment parameterRef="Length" value="4.50"/></ParameterValueSet>
  <ParameterValueSet><ParameterAssignment parameterRef="Model" value="bus &amp; coach"/>
    <ParameterAssignment parameterRef="Length" value="12"/></ParameterValueSet>
  <ParameterValueSet><ParameterAssignment parameterRef="Length" value="${{2 * 3}}"/>
    <ParameterAssignment parameterRef="Model" value="van"/></ParameterValueSet>
  <ParameterValueSet><ParameterAssignment parameterRef="Model" value="van"/></ParameterValueSet>
</ValueSetDistribution></DeterministicMultiParameterDistribution></Deterministic>"""

#: Judges by the file alone, and only if that agrees with the values and all that it names is there.
PLAYER = """
import json, os, sys
from xml.etree import ElementTree

def play(values, file):
    root = ElementTree.parse(file).getroot()
    own = {p.get("name"): p.get("value") for p in root.iter("ParameterDeclaration")}
    assert all(own[name].lower() == str(value).lower() for name, value in values.items())
    beside = lambda element, key: os.path.join(os.path.dirname(file), root.find(element).get(key))
    assert open(beside(".//LogicFile", "filepath")).read() == own["Road"][-6]
    assert os.listdir(beside(".//Directory", "path")) == ["vehicles.xosc"]
    assert root.find(".//SceneGraphFile").get("filepath") == "Town01"
    assert own["_speed"] == "${$Speed_kph/3.6}"
    return {"gap_m": int(own["Gap"]) - float(own["Speed_kph"]) / 3}

if __name__ == "__main__":
    print(json.dumps(play(json.load(sys.stdin), os.environ["HAIRPIN_SCENARIO"])))
"""


def project(folder, definition=DETERMINISTIC, template=TEMPLATE):
    files = {
        "scenarios/base.xosc": template,
        "roads/a.xodr": "a",
        "roads/b.xodr": "b",
        "catalogs/vehicles.xosc": f'<OpenSCENARIO>{HEADER}<Catalog name="c"/></OpenSCENARIO>',
        "scenarios/variations/cut in.xosc": f"\ufeff<OpenSCENARIO>{HEADER}<ParameterValueDistribution>\r\n"
        f'<ScenarioFile filepath="../base.xosc"/>{definition}</ParameterValueDistribution></OpenSCENARIO>',
    }
    for name, text in files.items():
        (path := folder / "own" / name).parent.mkdir(parents=True, exist_ok=True)
        write(path, text)
    return path


def combinations(space):
    return {tuple(sorted(scenario.items())) for scenario in space.decode(space.enumerate())}


def test_the_space_holds_exactly_the_valid_combinations(tmp_path):
    names = ("Speed_kph", "Gap", "Lane", "Brakes", "Road", "Model", "Length")
    roads = ("../roads/a.xodr", "../roads/b.xodr")
    expected = {
        tuple(sorted(zip(names, (speed, gap, *others, *body), strict=True)))
        for speed, gap, *others, body in itertools.product(
            (10, 30, 50, 70), (5, 10, 15, 20), ("-1", "-2"), (True, False), roads, BODIES
        )
        if 0.2 < (headway := (gap - body[1]) / (speed / 3.6)) <= 1 or headway > 2
    }
    space = load_space(project(tmp_path))
    assert combinations(space) == expected and space.size == len(expected)


def valid_by_brute_force(path):
    root = ElementTree.parse(path).getroot()
    declared = ElementTree.parse(path.parent / root.find(".//ScenarioFile").get("filepath")).find(
        "ParameterDeclarations"
    )
    rules = {
        "equalTo": operator.eq,
        "notEqualTo": operator.ne,
        "greaterThan": operator.gt,
        "lessThan": operator.lt,
    }
    rules |= {"greaterOrEqual": operator.ge, "lessOrEqual": operator.le}
    axes = []
    for part in root.find(".//Deterministic"):
        values = [element.get("value") for element in part.iter("Element")]
        for steps in part.iter("DistributionRange"):
            low, high = (float(steps[0].get(end)) for end in ("lowerLimit", "upperLimit"))
            values = np.arange(low, high + 1e-9, float(steps.get("stepWidth"))).round(9).tolist()
        sets = [
            {a.get("parameterRef"): a.get("value") for a in row} for row in part.iter("ParameterValueSet")
        ]
        axes.append(sets or [{part.get("parameterName"): value} for value in values])
    groups = {
        p.get("name"): [
            [(rules[c.get("rule")], compile(re.sub("[${}]", "", c.get("value")), "", "eval")) for c in g]
            for g in p
        ]
        for p in declared
        if len(p)
    }
    defaults, valid = {p.get("name"): p.get("value") for p in declared}, 0
    for parts in itertools.product(*axes):
        given = defaults | {name: value for part in parts for name, value in part.items()}
        known = {name: float(given[name]) for name in groups}
        valid += all(
            any(all(rule(known[name], eval(limit, {}, known)) for rule, limit in group) for group in own)
            for name, own in groups.items()
        )
    return valid


def test_each_alks_space_is_as_large_as_a_plain_count_says(data_dir):
    files = sorted((data_dir / "alks").glob("*.xosc"))
    assert len(files) == 15
    assert [load_space(path).size for path in files] == [*map(valid_by_brute_force, files)]


@pytest.mark.extra
def test_what_is_written_meets_the_schema(tmp_path):
    import scenariogeneration
    from lxml import etree

    schema = etree.XMLSchema(
        file=Path(scenariogeneration.__file__).parents[1] / "schemas/OpenSCENARIO_1_3_1.xsd"
    )
    space = load_space(project(tmp_path))
    concrete, scenarios = (
        ConcreteScenarios(space.source, Path(space.source.root)),
        space.decode(space.enumerate()),
    )
    for content in (concrete.scenario(scenarios[-1]), concrete.variation(scenarios, tmp_path, "all")):
        schema.assertValid(etree.fromstring(content))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("-$a + 2 * (010 - 4) / 8", 8.5),
        ("$a % 4", -3),
        ("round(2.5) + round(-0.5) + floor(-1.5) + ceil(.1)", 1),
        ("pow(2, 1e1) + sqrt(abs($a + 3)) * sign($a)", 1022),
        ("max($a, min(1, 2)) + acos(cos(pi))", 1 + math.pi),
        ("not true or not false and true", True),
    ],
)
def test_expressions_follow_the_standard(written, value):
    assert Expression.parse(translated(f"${{{written}}}", str, ""), "").value({"a": -7}) == value


@pytest.mark.parametrize(
    ("name", "law", "truth"),
    [
        ("x", '<NormalDistribution expectedValue="3" variance="4"/>', stats.norm(3, 2)),
        (
            "x",
            f'<NormalDistribution expectedValue="0" variance="4">{between(0, 2)}</NormalDistribution>',
            stats.truncnorm(0, 1, scale=2),
        ),
        (
            "x",
            f'<LogNormalDistribution expectedValue="{math.e**0.5}" variance="{math.e**2 - math.e}"/>',
            stats.lognorm(1),
        ),
        ("x", f"<UniformDistribution>{between(-1, 4)}</UniformDistribution>", stats.uniform(-1, 5)),
        ("n", '<PoissonDistribution expectedValue="3"/>', stats.poisson(3)),
        (
            "x",
            f'<Histogram><Bin weight="1">{between(3, 7)}</Bin><Bin weight="3">{between(0, 1)}</Bin></Histogram>',
            stats.rv_histogram(([3, 0, 1], [0, 1, 3, 7]), density=False),
        ),
        (
            "n",
            '<ProbabilityDistributionSet><Element value="1" weight="1"/><Element value="0" weight="4"/>'
            "</ProbabilityDistributionSet>",
            stats.bernoulli(0.2),
        ),
    ],
    ids=["normal", "cut", "lognormal", "uniform", "poisson", "histogram", "set"],
)
def test_a_stochastic_distribution_becomes_the_operating_conditions(tmp_path, name, law, truth):
    template = """<OpenSCENARIO><ParameterDeclarations><ParameterDeclaration name="x" parameterType="double" value="0"/>
    <ParameterDeclaration name="n" parameterType="int" value="0"/></ParameterDeclarations></OpenSCENARIO>"""
    varied = f'<StochasticDistribution parameterName="{name}">{law}</StochasticDistribution>'
    space = load_space(project(tmp_path, f'<Stochastic numberOfTestRuns="9">{varied}</Stochastic>', template))
    points = OperatingConditions(space).sample(np.random.default_rng(0), 4000)
    drawn, marks = np.array([s[name] for s in space.decode(points)]), truth.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    assert (drawn <= marks[:, np.newaxis]).mean(axis=1) == pytest.approx(truth.cdf(marks), abs=0.025)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('parameterName="Gap"', 'parameterName="Gapp"', "line 5.*Did you mean 'Gap'"),
        ('parameterName="Gap"', 'parameterName="Speed_kph"', "varies Speed_kph a second time"),
        ('stepWidth="5.0"', 'stepWidth="2.5"', "'7.5' is no unsignedInt"),
        ('stepWidth="20"', 'stepWidth="0"', "above 0"),
        ('stepWidth="20"', 'stepWidth="1e-9"', "more than 100,000 values"),
        ('value="12"', 'value="1,2"', "'1,2' is no double"),
        ("DistributionSet>", "DistributionList>", "cannot stand here"),
        ("</Deterministic>", "", "not valid XML"),
        ("../base.xosc", "../bass.xosc", "Did you mean 'base.xosc'"),
        ("$Speed_kph/3.6", "$_headway", "go in a circle"),
        ('"lessThan" value="0"', '"lessThan" value="-2"', "no value of Lane"),
        ("$Gap - $Length", "-$Gap - $Length", "no scenario meets"),
        ("<!-- A licence -->", '<!DOCTYPE a [<!ENTITY e "1">]>', "never expanded"),
        ("<!-- A licence -->", '<!DOCTYPE a SYSTEM "../roads/a.xodr">', "never expanded"),
    ],
    ids=lambda text: text[:16],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, old, new, message):
    path = project(tmp_path)
    for file in (path, path.parent.parent / "base.xosc"):
        write(file, file.read_text("utf-8").replace(old, new))
    with pytest.raises(InputError, match=message):
        load_space(path)


def test_a_space_file_narrows_its_source_or_varies_a_plain_scenario(tmp_path):
    whole = load_space(project(tmp_path))
    text = 'source = "own/scenarios/variations/cut in.xosc"\nconstraints = ["Gap > 5"]\n[variables]\n'
    narrowed = load_space(write(tmp_path / "a.toml", text + 'model = { values = ["van"] }'))
    assert combinations(narrowed) == {
        c for c in combinations(whole) if ("Model", "van") in c and ("Gap", 5) not in c
    }
    text = 'source = "own/scenarios/base.xosc"\n[variables]\nGap = { min = 0, max = 40, integer = true }'
    plain = load_space(write(tmp_path / "b.toml", text))
    assert plain.enumerate()[:, 0].tolist() == [*range(8, 19), *range(33, 41)]


def test_a_resumed_run_warns_of_an_edited_source_and_plays_the_stored_one(tmp_path, monkeypatch):
    path, _ = project(tmp_path), write(tmp_path / "player.py", PLAYER)
    options = {"space": path, "require": "gap_m > 0", "backend": "python:player.py:play", "report": False}
    with interrupted(monkeypatch, at_test(3)):
        harness.run("random", tests=5, out="out", **options)
    for road in (tmp_path / "own/roads").iterdir():
        write(road, "another road")
    result = cli("resume", "out", "--json")
    assert "a.xodr: has changed" in result.stderr
    assert (json.loads(result.stdout)["tests"], json.loads(result.stdout)["errors"]) == (5, 0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_from_a_variation_file_to_a_replayed_and_exported_failure(tmp_path):
    path, player = project(tmp_path), {"__name__": "player"}
    exec(write(tmp_path / "player.py", PLAYER).read_text(), player)
    before, backend = contents(tmp_path / "own"), f"command:{sys.executable} -S player.py"
    assert "--require" in cli("run", space=path, backend=backend).output
    options = {"space": path, "require": "gap_m > 0", "tests": 10, "report": False}
    tests = harness.run("random", backend=backend, out="out", **options).record.tests
    assert contents(tmp_path / "own") == before
    assert tests["gap_m"].tolist() == (tests["Gap"] - tests["Speed_kph"] / 3).tolist()
    by_function = harness.run(
        "random", backend="python:player.py:play", python=sys.executable, workers=2, **options
    )
    assert sorted(by_function.record.tests["gap_m"]) == sorted(tests["gap_m"])

    shutil.rmtree(tmp_path / "own")
    failures = tests[tests["status"] == "violation"]
    first = int(failures["test"].iloc[0])
    assert harness.replay("out", first, viewer=False).runs["gap_m"].tolist() == [failures["gap_m"].iloc[0]]
    assert "breaks the constraint" in cli("replay", "out", first, set="Gap=5").output
    harness.export("out", "exported", format="openscenario")
    folder = Path("exported").rename("passed on")
    assert len([*folder.glob("test-*.xosc")]) == len(failures) > 1
    for row in json.loads(failures.to_json(orient="records")):
        assert player["play"]({}, folder / f"test-{row['test']}.xosc")["gap_m"] == pytest.approx(row["gap_m"])
    assert "<!-- A licence -->" in (folder / f"test-{first}.xosc").read_text()
    listed = load_space(folder / "variation.xosc")
    assert combinations(listed) == {
        tuple(sorted(s.items())) for s in failures[[*listed.names]].to_dict("records")
    }

    pd.concat([tests, tests[:1].assign(Model="bus & coach", Length=4.5)]).to_csv("prior.csv", index=False)
    again = project(tmp_path)
    said = cli(
        "run", "--dry-run", space=again, backend=backend, require="gap_m > 0", prior="prior.csv"
    ).output
    assert "set aside 1 outside the space" in said and "HAIRPIN_SCENARIO" in said
