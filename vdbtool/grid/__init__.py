"""The NanoVDB layout, and grids and files in it."""
