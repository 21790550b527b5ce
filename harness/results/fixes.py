"""The fixes that `explain --test` found, as an output folder keeps them."""

from typing import Any

from ..store.store import Store

_SETTING = "fixes"


def stored_fixes(store: Store) -> dict[int, dict[str, Any]]:
    """By test number: the `backend` that ran them, the test's `seed` and `scenario`, `fixes` and `simplest`."""
    return {int(test): found for test, found in (store.setting(_SETTING) or {}).items()}


def store_fixes(store: Store, test: int, found: dict[str, Any]) -> None:
    store.set(_SETTING, stored_fixes(store) | {test: found})
