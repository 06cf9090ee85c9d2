"""Matches as data: the record of one match, the log of many, and the checks on games that are loaded from files."""
