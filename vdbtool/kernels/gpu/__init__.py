"""A launcher for each kernel. Importing any of these modules imports CuPy."""
