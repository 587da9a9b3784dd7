"""The interface of a back end, the CUDA kernels, their launchers and their NumPy twins."""
