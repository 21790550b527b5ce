#!/bin/sh
# Makes an environment for CommonRoad's reactive planner, and searches cut-ins for its collisions and crashes.
# Usage: sh examples/commonroad/run.sh [FLAGS OF hairpin run]
set -eu
here=$(dirname "$0")
environment=${COMMONROAD_ENV:-$(sh "$here/../environment.sh" "$here")}
exec hairpin run --space "$here/cut_in.toml" --backend "python:$here/cut_in.py:drive" --python "$environment" \
  --crash-is-finding --tests 40 "$@"
