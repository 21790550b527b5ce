#!/bin/sh
# A simulator in any language: one line of JSON in, one line of JSON out.
#   hairpin run --backend command:'sh examples/stopping.sh' --space examples/stopping.toml --tests 50
LC_ALL=C awk -F '[{}:,"] *' '{
    for (i = 1; i < NF; i++) if ($i ~ /^[a-z]/) given[$i] = $(i + 2)
    speed = given["speed_kmh"] / 3.6
    needed = speed * given["reaction_s"] + speed * speed / (2 * given["braking_mps2"])
    printf "{\"margin_m\": %.6f}\n", given["distance_m"] - needed
}'
