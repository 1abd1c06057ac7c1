"""The command line: arguments in, text out."""

from sweep.cli.main import app as app  # the name that installed scripts call
