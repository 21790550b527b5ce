"""The generators on real runs of Pylot, and rbst beside the published loop."""

from _common import compared, print_findings, pylot_data

if __name__ == "__main__":
    data = pylot_data()
    results = compared(
        "random,art,rbst,rbst-paper,surrogate-ga",
        20,
        backend=f"recorded:{data / 'runs.csv'}",
        prior=data / "prior.csv",
        budget="120m",
        workers=1,
    )
    print_findings(results)
    violations, seconds = results.summary["violations"], results.summary["generation_s_per_test"]
    print(f"Violations, rbst over art: {violations['rbst'] / violations['art']:.2f}")
    print(f"Violations, rbst over rbst-paper: {violations['rbst'] / violations['rbst-paper']:.2f}")
    print(f"Time per test, rbst-paper over rbst: {seconds['rbst-paper'] / seconds['rbst']:.1f}")
    print(results.pairs.round(4).to_string(index=False))
