"""The entry point of `python -m voxrepro`, which is equivalent to the `voxrepro` command."""

from voxrepro.cli.commands import main

main()
