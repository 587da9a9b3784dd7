"""The one reader of rows of text, for point files and for typed positions, and the CSV writer."""
