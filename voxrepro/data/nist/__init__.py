"""NIST's transcript formats, which both the Switchboard loader and the scorers read."""
