"""The generators on a planted cause, from an empty prior, and whether rbst's graph recovers it."""

from _common import HERE, compared, print_findings
from subjects import planted_cause

from hairpin.causal.discovery.graph import discover
from hairpin.scenarios.requirements import closeness

if __name__ == "__main__":
    space = planted_cause.SPACE
    backend = f"python:{HERE}/subjects/planted_cause.py:run"
    results = compared("random,art,rbst,surrogate-ga", 20, backend=backend, space=space, tests=50)
    print_findings(results)

    found = []
    for _, tests in results.tests[results.tests["generator"] == "rbst"].groupby("repetition"):
        points = space.encode(tests[list(space.names)].to_dict("records"))
        graph = discover(space, points, closeness(tests["reserve"].to_numpy()), "reserve", 0.05)
        found.append(set(graph.predecessors("reserve")))
    recovered = sum(causes >= planted_cause.CAUSES for causes in found)
    idle = sum(len(causes - planted_cause.CAUSES) for causes in found) / len(found)
    print(
        f"rbst's last graph holds both causes in {recovered} of {len(found)} sessions, and {idle:.1f} idle variables."
    )
