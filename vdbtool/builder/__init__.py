"""From points to grids. Each step is written once, against the back ends in ``kernels``."""
