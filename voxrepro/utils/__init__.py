"""Errors, terminal output, atomic writes, downloads and resume state. Nothing here affects a result."""
