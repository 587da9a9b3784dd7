"""The CUDA kernels (``cuda/``), their launchers (``gpu/``) and their NumPy twins (``cpu/``).

``gpu`` and ``cpu`` hold modules of the same names, whose functions take and give the same shapes,
types and bytes. ``device.select`` chooses between them once, at the edge.
"""
