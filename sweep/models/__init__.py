"""From a spec to a network, and from a network to weights that ship. This loads torch and Ultralytics."""

from sweep.base.environment import set_worker_environment

set_worker_environment()

import sweep.data.pixels  # noqa: E402, F401  # before Ultralytics loads OpenCV: it sets limits, and explains a failure
