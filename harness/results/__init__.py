"""What the stored tests add up to: counts, statistics and the gate."""
