import re
import subprocess
import sys
import tomllib

from support import ROOT

from hairpin import harness, scenarios

HEAVY = {
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
    "numba",
    "dowhy",
    "causallearn",
    "pymoo",
    "matplotlib",
    "torch",
}


def test_selectors_folder_does_not_shadow_the_standard_module():
    assert not (ROOT / "selectors" / "__init__.py").exists()
    code = "import selectors; print(selectors.DefaultSelector.__name__)"
    assert "Selector" in subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)


def test_help_imports_no_heavy_library():
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from hairpin.harness.cli.app import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    assert "typer" in done.stderr.split()
    assert not HEAVY & set(done.stderr.split())


def test_every_source_folder_is_packaged():
    packaged = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        ".".join(("hairpin", *path.parent.relative_to(ROOT).parts))
        for top in ("scenarios", "causal", "selectors", "harness")
        for path in (ROOT / top).rglob("*.py")
    }
    assert folders == set(packaged)


def test_every_public_name_loads_and_is_documented():
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs" / "public-surface.md").read_text()))
    for package in (harness, scenarios):
        for name in package.__all__:
            assert getattr(package, name) is not None
            assert name in documented


def test_the_python_example_in_the_docs_runs():
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "public-surface.md").read_text(), re.DOTALL)[
        1
    ]
    *setup, last = example.replace("repetitions=10", "repetitions=1, report=False").splitlines()
    names = {}
    exec("\n".join(setup), names)
    assert eval(last, names) is True


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
