"""A trained model at work: its file, and translation of arrays, tables, folders and large images."""
