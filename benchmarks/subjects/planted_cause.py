"""A system that fails for one planted reason, among a dozen idle variables."""

from hairpin.scenarios import Categorical, Range, Requirement, Scenario, Space

CAUSES = {"load", "mode"}
_IDLE = [
    variable
    for i in range(4)
    for variable in (
        Range(f"dial{i}", 0.0, 1.0),
        Categorical(f"kind{i}", ("a", "b", "c", "d")),
        Range(f"count{i}", 0, 9, integer=True),
    )
]
_VARIABLES = (*_IDLE[:7], Range("load", 0.0, 1.0), *_IDLE[7:], Categorical("mode", ("p", "q", "r")))
SPACE = Space(
    "planted",
    _VARIABLES,
    (Requirement("holds", "reserve", 0.0, above=True),),
    ("holds",),
    ("load", "mode", "kind0"),
)


def run(scenario: Scenario) -> dict[str, float]:
    """5% of the space fails: a load above 0.85 in mode q."""
    return {"reserve": 0.85 - scenario["load"] + 0.3 * (scenario["mode"] != "q"), "duration_s": 60.0}
