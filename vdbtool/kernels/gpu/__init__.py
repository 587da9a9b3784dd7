"""A launcher for each kernel. The module of the same name in ``cpu/`` says what each gives."""
