"""Questions to a finished grid: its values, its statistics and whether it is sound."""
