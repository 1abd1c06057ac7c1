"""The pipelines that the command line and Python both call."""
