"""A trained model at work: its file, and translating arrays, tables, folders and large images."""
