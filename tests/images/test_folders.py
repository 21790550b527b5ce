"""Every file of a folder is read or named, and its depth is known."""

import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support import cli, cli_json, write

from hairpin.harness.backends.image.sources import open_images
from hairpin.harness.backends.image.stated import Stated
from hairpin.scenarios import InputError

RAMP = np.tile(np.linspace(0, 1, 28), (28, 1))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    return tmp_path / "images"


def grey(path, level=100, kind=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 16), (level,) * 3).save(path, kind)


def test_any_format_is_read_however_its_name_ends(folder):
    endings = {"jfif": None, "avif": None, "JPG": None, "jp2": None, "tga": None, "pcx": None, "ico": None}
    endings |= {"": "PNG", "dat": "JPEG", "png": "JPEG"}
    for number, (ending, kind) in enumerate(endings.items()):
        grey(folder / f"{number}.{ending}".rstrip("."), 20 * number, kind)
    images = open_images(folder)
    assert images.thumbnails.mean(axis=(1, 2, 3)) == pytest.approx(20 * np.arange(10), abs=2)
    assert images.left_out == {}


def test_links_are_followed_once_and_all_the_rest_is_named(folder, tmp_path):
    for name in ("images/real/a.png", "elsewhere/b.png", "c.png", "images/.d.png", "images/.store/e.png"):
        grey(tmp_path / name)
    links = {"far": "../elsewhere", "c.png": "../c.png", "alias": "real", "real/loop": "..", "up": ".."}
    for name, target in (links | {"gone": "nowhere", "gone.png": "nowhere", "self": "self"}).items():
        (folder / name).symlink_to(target)
    write(folder / "notes.txt", "no image")
    write(folder / "figure.eps", "%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    os.mkfifo(folder / "pipe.png")
    left_out = {".d.png", ".store/e.png", "alias/", "real/loop/", "up/", "gone", "gone.png", "self"}
    left_out |= {"notes.txt", "figure.eps", "pipe.png"}

    images = open_images(folder)
    assert [images.names[image] for image in images.readable] == ["c.png", "far/b.png", "real/a.png"]
    np.save("p.npy", np.tile([0.3, 0.7], (images.count, 1)))
    options = {"images": folder, "probabilities": "p.npy", "method": "gini", "budget": 3, "out": "o.csv"}
    assert set(cli_json("images", "select", **options)["left_out"]) == left_out
    said = cli("images", "select", **options).stderr
    assert [name for name in left_out if name not in said] == []


def test_further_frames_are_named(folder, caplog):
    Image.new("L", (9, 9)).save(
        folder / "stack.tif", save_all=True, append_images=[Image.new("L", (9, 9), 9)]
    )
    open_images(folder)
    assert "first frame is read of 1 file: stack.tif" in caplog.text


def colour_png(path, values):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in values)
    header = chunk(b"IHDR", struct.pack(">2I5B", 28, 28, 16, 2, 0, 0, 0))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )


def tiff(path, data, bits, channels, packed=False):
    """Of 28 by 28, in one strip. Pillow writes neither 12 bits nor deep colour."""
    data = zlib.compress(data) if packed else data
    tags = {256: 28, 257: 28, 258: bits, 259: 8 if packed else 1, 262: 2 if channels == 3 else 1}
    tags |= {273: 8, 277: channels, 278: 28, 279: len(data)}
    entries = b"".join(struct.pack("<2HI2H", tag, 3, 1, value, 0) for tag, value in tags.items())
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + b"\x09\0" + entries + bytes(4))


SAVERS = {
    "colour.tif": lambda path, values: tiff(path, values.repeat(3).astype("<u2").tobytes(), 16, 3),
    "packed.tif": lambda path, values: tiff(path, values.repeat(3).astype("<u2").tobytes(), 16, 3, True),
    "a.png": lambda path, values: Image.fromarray(values).save(path),
    "a.tif": lambda path, values: Image.fromarray(values).save(path),
    "float.tif": lambda path, values: Image.fromarray(np.float32(values)).save(path),
    "colour.png": colour_png,
    "colour.ppm": lambda path, values: path.write_bytes(
        b"P6 28 28 65535\n" + values.repeat(3).astype(">u2").tobytes()
    ),
    "a.npy": lambda path, values: np.save(path, values[np.newaxis]),
}


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("name", SAVERS)
def test_a_depth_that_the_file_does_not_state_is_asked_for(folder, name, bits):
    SAVERS[name](folder / name, (RAMP * (2**bits - 1)).round().astype(np.uint16))
    source = folder / name if name == "a.npy" else folder
    if bits < 16:
        with pytest.raises(InputError, match=f"--bits {bits}"):
            open_images(source)
    images = open_images(source, Stated(bits=bits if bits < 16 else None))
    assert np.allclose(images.read(images.readable, (28, 28), 1)[0, ..., 0], RAMP, atol=0.003)
    assert images.thumbnails.max() == 255
    with pytest.raises(InputError, match="--bits allows 0 to 511"):
        open_images(source, Stated(bits=9))


def test_a_depth_that_the_file_states_is_used(folder):
    (folder / "a.pgm").write_bytes(b"P5 28 28 1023\n" + (RAMP * 1023).round().astype(">u2").tobytes())
    tiff(folder / "b.tif", bytes.fromhex("".join(f"{round(4095 * share):03x}" for share in RAMP.flat)), 12, 1)
    assert np.allclose(open_images(folder).thumbnails[..., 0], RAMP * 255, atol=1)


def test_one_scale_holds_for_a_whole_folder(folder):
    for name, white in (("bright", 255), ("dark", 1)):
        Image.fromarray(np.float32(RAMP * white)).save(folder / f"{name}.tif")
    with pytest.raises(InputError, match=r"nearly black: dark\.tif\. Give --bits 8"):
        open_images(folder)
    assert open_images(folder, Stated(bits=8)).thumbnails.max(axis=(1, 2, 3)).tolist() == [255, 1]


def test_normalised_arrays_are_not_stretched_by_guess():
    np.save("a.npy", [RAMP - 0.5])
    with pytest.raises(InputError, match="--pixel-range"):
        open_images("a.npy")
    images = open_images("a.npy", Stated(pixel_range="-1,1"))
    assert np.allclose(images.read(images.readable, (28, 28), 1)[0, ..., 0], RAMP / 2 + 0.25)
