#!/bin/sh
# Installs FOLDER/requirements.txt into an environment of its own, unless that is done, and prints the environment's path.
# Usage: sh examples/environment.sh FOLDER [PLACE], where PLACE is FOLDER/.venv by default.
set -eu
place=${2:-$1/.venv}

if ! cmp -s "$1/requirements.txt" "$place/installed.txt"; then
  echo "Installing $1/requirements.txt in $place." >&2
  python3 -m venv "$place" >&2
  "$place/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check --requirement "$1/requirements.txt" >&2
  # Last, so that an install which was cut short is finished the next time.
  cp "$1/requirements.txt" "$place/installed.txt"
fi
echo "$place"
