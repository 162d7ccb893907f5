"""Configs: the schema, reading what users type, and the defaults that suit their data."""
