"""Plumbing that knows nothing of Skyjo: files, validation, imports, the terminal and the process."""
