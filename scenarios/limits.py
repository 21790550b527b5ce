"""How large an input may be. Each limit lies far above real use, and docs/reference/limits.md states it."""

from .errors import InputError

MB, GB = 2**20, 2**30

# Tables, in any format
TABLE_BYTES = 2 * GB  # on disk, and also unpacked
ROW_BYTES = MB  # of a CSV file, for each thousand columns
TABLE_ROWS = 5_000_000
TABLE_COLUMNS = 100_000
TABLE_CELLS = 250_000_000
#: A real workbook unpacks to some twenty times its size. Small ones may do as they like.
PACKING_RATIO, ANY_RATIO_BYTES = 200, 64 * MB

# Space, config and scenario files
TOML_BYTES = 8 * MB
JSON_BYTES = 256 * MB
XML_BYTES = 64 * MB
NESTING = 50
VARIABLES = 10_000
VALUES = 100_000  # of one variable
REQUIREMENTS = 1_000
CONSTRAINTS = 1_000
CONSTRAINT_DRAWS = 2_000_000  # of which a few must be allowed, where the scenarios cannot be listed
COMBINATIONS = 100_000_000  # of variables that constraints tie together; beyond that they are not counted
COVERED_COMBINATIONS = 20_000_000  # pairs or triples of bins, for the generator `cover`
FORMULA_CHARACTERS, FORMULA_DEPTH = 2 * MB, 100
#: Of the files that a scenario file names, so much is stored with its space.
SOURCE_COPY_BYTES = 16 * MB

# Images
IMAGE_PIXELS = 100_000_000
ARRAY_BYTES = 16 * GB  # of a file that has to be unpacked

# What a backend gives for one test
ANSWER_BYTES = MB
TRACED_ANSWER_BYTES = 64 * MB  # from the start of its trace on
OUTPUT_MB = 256.0  # all that a program prints; its settings can change this one
MEASURES = 10_000
ERROR_CHARACTERS = 2_000
TRACE_STEPS = 1_000_000
TRACE_POSES = 10_000_000  # steps times actors
MAP_BYTES = 256 * MB
ROAD_KM = 2_000


def size_text(size: int) -> str:
    return f"{size / GB:.3g} GB" if size >= GB else f"{size / MB:.0f} MB"


def check_count(count: int, most: int, noun: str, place: object, remedy: str) -> None:
    if count > most:
        raise InputError(f"{place}: has more than {most:,} {noun}, which is the limit. {remedy}")


def check_table(rows: int, columns: int, place: object) -> None:
    check_count(rows, TABLE_ROWS, "rows", place, "Split it, or take a sample.")
    check_count(columns, TABLE_COLUMNS, "columns", place, "Remove those that play no part.")
    check_count(rows * columns, TABLE_CELLS, "cells", place, "Split it, or take a sample.")


def check_unpacked(size: int, place: object, plausible: int = TABLE_BYTES) -> None:
    if size > (most := min(plausible, TABLE_BYTES)):
        raise InputError(
            f"{place}: unpacks to more than {size_text(most)}, which is the limit for a file of its size. "
            "Split it, or save it as CSV."
        )
