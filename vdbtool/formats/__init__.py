"""A module or a folder for each file format, with its reader beside its writer."""
