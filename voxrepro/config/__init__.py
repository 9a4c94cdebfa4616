"""The base class of settings, and the settings that every stage reads."""
