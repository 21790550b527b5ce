"""The fixes that `explain --test` found, as an output folder keeps them."""

from typing import Any

from ..engine.plan import Plan
from ..store.store import Store

_SETTING = "fixes"


def stored_fixes(store: Store) -> dict[int, dict[str, Any]]:
    """By test number: the `backend` that ran them, the test's `seed` and `scenario`, `fixes` and `simplest`."""
    return {int(test): found for test, found in (store.setting(_SETTING) or {}).items()}


def own_fixes(store: Store) -> dict[int, dict[str, Any]]:
    """Those with a verified fix. One that was verified on another backend says nothing of this folder's."""
    backend = Plan.of(store).rig.backend.name
    return {
        test: found
        for test, found in stored_fixes(store).items()
        if found["backend"] == backend and any(fix["verified"] for fix in found["fixes"])
    }


def store_fixes(store: Store, test: int, found: dict[str, Any]) -> None:
    store.set(_SETTING, stored_fixes(store) | {test: found})
