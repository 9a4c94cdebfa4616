"""The `voxrepro` command."""
