"""The NumPy twin of each stage: the reference for the kernels, and the default without a GPU."""
