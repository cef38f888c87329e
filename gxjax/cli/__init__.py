"""The command line. Commands import what they need when they run, so `--help` is quick."""

from gxjax.cli.program import main

__all__ = ["main"]
