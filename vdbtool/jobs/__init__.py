"""Whole jobs, from files to a file: in memory if they fit, and otherwise ``out_of_core``."""
