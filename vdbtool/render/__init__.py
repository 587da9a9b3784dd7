"""Pictures of a grid: a shaded view by ray marching, and slices."""
