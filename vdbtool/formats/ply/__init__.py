"""PLY, the Stanford polygon format."""
