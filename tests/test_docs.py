"""The README and docs/: every command parses, the main ones run as written, and every link leads somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support import ROOT, cli, cli_json, write
from typer.main import get_command

from hairpin.harness.cli.app import app

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", *MANUAL]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
HAIRPIN = get_command(app)


def lines_of(block):
    return [line for line in map(str.strip, block.replace("\\\n", " ").splitlines()) if line]


def arguments_of(line):
    """What a line of shell passes to `hairpin`, also in a container; None if it runs something else."""
    words = shlex.split(line, comments=True)
    if words[:1] == ["hairpin"] or (words[:2] == ["docker", "compose"] and "hairpin" in words):
        words = words[words.index("hairpin") + 1 :]
        return words[: min((words.index(end) for end in ("|", ">", "&&") if end in words), default=None)]
    return None


def command_of(words):
    command = HAIRPIN
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def flags_of(command):
    own = {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
    return own.union(["--help"], *map(flags_of, getattr(command, "commands", {}).values()))


def check_command(words):
    command, rest = command_of([re.sub(r"^\$\w+$", "1", word) for word in words])
    if hasattr(command, "commands") or "--help" in rest:
        assert set(rest) <= flags_of(command), f"unknown: {words}"
    else:
        command.make_context(words[0], rest)


def check_mention(text, foreign_flags):
    """A part of a command, in a sentence or a table."""
    words = text.split()
    command, rest = command_of(words[1:] if words[0] == "hairpin" else words)
    if command is not HAIRPIN or words[0] == "hairpin":
        if hasattr(command, "commands") and rest and re.fullmatch(r"[a-z\\|]+", rest[0]):
            assert set(re.findall(r"\w+", rest[0])) <= set(command.commands), text
        assert set(FLAG.findall(text)) <= flags_of(command), text
    elif text.startswith("--"):
        assert set(FLAG.findall(text)) <= flags_of(HAIRPIN) | foreign_flags, text


@pytest.fixture(scope="module")
def foreign_flags():
    """Those of the benchmarks."""
    sources = (path.read_text() for path in (ROOT / "benchmarks").glob("*.py"))
    return set().union(*map(FLAG.findall, sources))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_and_flag_parses(page, foreign_flags):
    text = page.read_text()
    for line in (line for kind, block in BLOCK.findall(text) if kind == "sh" for line in lines_of(block)):
        if words := arguments_of(line):
            check_command(words)
    for mention in re.findall(r"`([^`\s][^`]*)`", BLOCK.sub("", text)):
        check_mention(mention, foreign_flags)


@pytest.mark.parametrize(
    "text", ["hairpin rnu", "hairpin run --test 5", "hairpin images pick", "--budgets 2h"]
)
def test_a_wrong_command_would_be_caught(text):
    with pytest.raises(AssertionError):
        check_mention(text, set())
    with pytest.raises(Exception, match=r"unknown|No such option"):
        check_command(text.removeprefix("hairpin").split())


def test_the_demo_parses():
    line = next(line for line in (ROOT / "Makefile").read_text().splitlines() if "/hairpin compare" in line)
    check_command(line.split()[1:])


def links_of(page):
    """Each local link, as a file and an anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        yield (page.parent / (path or page.name)).resolve(), anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def dead_links(page):
    return [
        (path.name, anchor)
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]


def test_every_link_and_anchor_leads_somewhere():
    assert not {page: dead for page in [*PAGES, ROOT / "CHANGELOG.md"] if (dead := dead_links(page))}


def test_a_dead_link_would_be_caught():
    page = write(Path("a.md"), "# The `top`\n[1](#the-top) [2](a.md#end) [3](b.md)\n```sh\n# end\n```\n")
    assert dead_links(page) == [("a.md", "end"), ("b.md", "")]


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in MANUAL} <= {path for path, _ in links_of(ROOT / "README.md")}


def test_every_flag_is_in_the_manual():
    documented = set(FLAG.findall("".join(page.read_text() for page in MANUAL)))
    assert [flag for flag in flags_of(HAIRPIN) - documented if flag.startswith("--")] == []


def follow(page):
    """Do what a page says, short of installing. A block that begins with a file's name is saved under it."""
    variables = {}
    for kind, block in BLOCK.findall(page.read_text()):
        if name := re.match(r"# (\w+\.\w+)\n", block):
            write(Path(name[1]), block)
        for line in lines_of(block) if kind == "sh" else ():
            if re.search(r"^(make|pip|git|cd) |bin/activate|--install-completion", line):
                continue
            if assignment := re.match(r"(\w+)=", line):
                shown = subprocess.check_output(["bash", "-c", f"{line}\necho ${assignment[1]}"], text=True)
                variables[f"${assignment[1]}"] = shown.strip()
            elif words := arguments_of(line):
                result = cli(*(variables.get(word, word) for word in words))
                print(f"$ {line}\n{result.output}")
                assert result.exit_code == 0
            else:
                subprocess.run(["bash", "-c", line], check=True)


def test_the_readme_runs():
    Path("examples").symlink_to(ROOT / "examples")
    follow(ROOT / "README.md")
    assert list(Path().glob("*/report.html"))


def test_the_first_hour_runs_and_shows_what_it_says():
    follow(ROOT / "docs" / "start" / "first-hour.md")
    assert {path.suffix for path in Path("v1/replays").iterdir()} >= {".html", ".gif"}
    assert cli_json("report", "v2")["newly_passing"]
    assert "<failure" in Path("junit.xml").read_text()
    found = cli_json("report", "study")["generators"]
    assert sum(found["scout"]["distinct"]) > sum(found["random"]["distinct"])
