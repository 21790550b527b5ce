"""The `list` command."""

from ... import harness
from . import flags
from .output import print_json, print_table


def list_available(as_json: flags.Json = False) -> None:
    """Show the generators, backends, drivers and spaces."""
    kinds = harness.list_available().groupby("kind", sort=False)
    if as_json:
        print_json({f"{kind}s": dict(zip(rows["name"], rows["about"], strict=True)) for kind, rows in kinds})
        return
    for kind, rows in kinds:
        print_table([f"{kind.capitalize()}s", ""], rows[["name", "about"]].to_numpy().tolist(), numeric=False)
