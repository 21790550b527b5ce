"""The generators other than `scout` on highway-env, a simulator that Hairpin's authors did not write."""

from _common import compared, print_findings

from hairpin.harness.plugins.registry import GENERATORS

REPETITIONS, TESTS = 12, 40

if __name__ == "__main__":
    rivals = [name for name in GENERATORS.built_in if name != "scout"]
    results = compared(
        ",".join(rivals), REPETITIONS, backend="highway", target="no_collision", tests=TESTS, workers=1
    )
    print_findings(results)
    print(f"A run takes {1000 * results.tests['duration_s'].median():.0f} ms (median, wall clock).")
    print(f"Friedman's p for distinct failures: {results.comparison('distinct').friedman_p:.2g}")
    print(results.pairs.round(4).to_string(index=False))
