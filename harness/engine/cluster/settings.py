"""The environment of every Ray that Hairpin starts or joins. Without it, Ray contacts outside hosts.

Each setting was checked in the source of Ray 2.61. Check them again when that version changes.
"""

import os
from pathlib import Path


def quiet_environment(home: Path) -> dict[str, str]:
    """`home` is a scratch folder that lasts as long as that Ray does."""
    # Without this file, a head node asks the cloud metadata addresses who hosts it.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
    environment = {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # A head node reports even that statistics are off. What is no URL opens no connection.
        "RAY_USAGE_STATS_REPORT_URL": "off",
        # Or else Ray finds its own address by way of a public name server, and uses that for 127.0.0.1.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    token = Path.home() / ".ray" / "auth_token"
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and token.is_file():
        environment["RAY_AUTH_TOKEN_PATH"] = str(token)
    return environment
