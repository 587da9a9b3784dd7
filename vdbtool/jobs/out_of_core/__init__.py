"""Builds of clouds that need not fit in memory, and merges of grids, through temporary files.

    scan        each batch of points, or part of a grid, becomes a sorted *run* in a spill file
    partition   the runs are cut at the same leaf keys, into parts that fit in memory
    count       each part's leaves and voxels are counted, which gives every byte its place
    fill        each part's runs are joined, and written straight into the output
    nodes       the lower and upper nodes follow from the leaves' boxes

Scans, counts and fills are independent tasks that can safely run twice, on threads or on Dask.
"""
