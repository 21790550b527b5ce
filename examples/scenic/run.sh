#!/bin/sh
# Makes an environment for Scenic, searches one of these programs, and writes a report in which its failures play.
# Usage: sh examples/scenic/run.sh [junction|cut_in|pedestrian] [FLAGS OF hairpin run]
set -eu
here=$(dirname "$0")
program=junction
case "${1:--}" in -*) ;; *) program=$1 && shift ;; esac
environment=${SCENIC_ENV:-$(sh "$here/../environment.sh" "$here")}
exec hairpin run --backend scenic --space "$here/$program.scenic" --python "$environment" --tests 40 "$@"
