"""What starts, saves and forks cost, as ratios. It needs only an installed sbx, and no lab."""
