#!/bin/sh
# Makes an environment for Scenic, searches one of these programs, and writes a report in which its failures play.
# Usage: sh examples/scenic/run.sh [junction|cut_in|pedestrian] [FLAGS OF hairpin run]
set -eu
here=$(dirname "$0")
program=junction
case "${1:--}" in -*) ;; *) program=$1 && shift ;; esac
environment=${SCENIC_ENV:-$here/.venv}

if ! [ -x "$environment/bin/scenic" ]; then
  echo "Installing Scenic in $environment." >&2
  python3 -m venv "$environment"
  "$environment/bin/pip" install --quiet scenic==3.1.1
fi
exec hairpin run --backend scenic --space "$here/$program.scenic" --python "$environment" --tests 40 "$@"
