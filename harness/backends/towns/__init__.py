"""The paper's scenarios in CARLA's towns: what the `carla` and `pylot` backends share on Hairpin's side."""
