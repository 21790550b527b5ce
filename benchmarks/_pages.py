"""The demo's report in a browser. As a script, it makes the README's picture and replay.

python benchmarks/_pages.py [FOLDER]    # FOLDER: what `make demo` wrote; default: run its command again
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from hairpin.harness import replay

ROOT = Path(__file__).parents[1]
MOST_BYTES = 1_000_000
_QUIET = "gpu quic background-networking component-update sync"


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    flags = ["--no-first-run", *(f"--disable-{name}" for name in _QUIET.split())]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def demo(out: Path) -> Path:
    """Runs the very command of `make demo`, and returns its report."""
    recipe = subprocess.check_output(
        ["make", "--dry-run", "--no-print-directory", "demo"], cwd=ROOT, text=True
    )
    words = shlex.split(re.findall(r"hairpin (compare .*)", recipe)[-1])
    program = Path(sys.executable).with_name("hairpin")
    subprocess.run([program, *words, "--out", out], check=True, stdout=subprocess.DEVNULL)
    return out / "report.html"


def make_pictures(report: Path, scratch: Path) -> None:
    """The verdict and the modes with the viewer below them, and the two runs that the viewer opens on."""
    picture, film = ROOT / "docs" / "report.png", ROOT / "docs" / "replay.gif"
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 800}, device_scale_factor=1.25)
        page.goto(report.resolve().as_uri())
        viewer = page.locator("#viewer").bounding_box()
        area = {"x": 0, "y": 0, "width": 1200, "height": viewer["y"] + viewer["height"] + 20}
        shot = Image.open(io.BytesIO(page.screenshot(clip=area, full_page=True)))
        crash, passing = (int(pane.get_attribute("data-key")) for pane in page.locator(".pane").all())
    shot.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(picture, optimize=True)
    shutil.copy(replay(report.parent, crash, beside=passing, out=scratch).files[1], film)
    size = picture.stat().st_size + film.stat().st_size
    print(f"Wrote {picture} and {film}: {size / 1e6:.2f} MB in all.")
    if size >= MOST_BYTES:
        sys.exit("That is too much for a README.")


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        given = Path(sys.argv[1], "report.html") if sys.argv[1:] else demo(Path(home, "demo"))
        make_pictures(given, Path(home))
