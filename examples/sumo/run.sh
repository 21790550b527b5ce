#!/bin/sh
# Makes an environment for SUMO, and searches the ALKS cut-in variation for collisions of SUMO's drivers.
# Usage: sh examples/sumo/run.sh alks_scenario_4_4_1_cut_in_no_collision_variation.xosc [FLAGS OF hairpin run]
set -eu
here=$(dirname "$0")
if ! grep -qs 'parameterName="CutInVehicle_Model"' -- "${1:-}"; then
  echo "Give the path of alks_scenario_4_4_1_cut_in_no_collision_variation.xosc first. No other scenario is played." >&2
  exit 2
fi
environment=${SUMO_ENV:-$(sh "$here/../environment.sh" "$here")}

space=$(mktemp --suffix=.toml)
trap 'rm "$space"' EXIT
{ realpath "$1" | sed 's/["\\]/\\&/g; s/.*/source = "&"/' && cat "$here/drivers.toml"; } >"$space"
shift
hairpin run --space "$space" --python "$environment" --tests 100 \
  --backend "python:$here/cut_in.py:play" --reference "python:$here/cut_in.py:play_carefully" "$@"
