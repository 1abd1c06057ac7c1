"""The training loop and its parts. This loads torch and Ultralytics."""

import sweep.models  # noqa: F401  # which prepares the process for them
