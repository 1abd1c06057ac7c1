"""The only package that imports torch and Ultralytics.

Both read their environment as they load, so it is set here, before any module below can import them.
"""

import os
from contextlib import suppress

from sweep.files import cache_dir

_settings = cache_dir() / "ultralytics"
with suppress(OSError):  # Ultralytics then takes a temporary folder
    _settings.mkdir(parents=True, exist_ok=True)

os.environ.update(
    YOLO_CONFIG_DIR=str(_settings),  # keeps it away from the user's own settings file
    YOLO_OFFLINE="true",  # no look-ups, downloads or telemetry
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    OMP_NUM_THREADS="1",
    CUBLAS_WORKSPACE_CONFIG=":4096:8",  # cuBLAS is deterministic only with a fixed workspace
    PYTORCH_NVML_BASED_CUDA_CHECK="1",  # asking whether there is a GPU then leaves a process fit to fork
)
os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # GPU numbers as nvidia-smi shows them

import sweep.data.pixels  # noqa: E402, F401  # before Ultralytics loads OpenCV: it sets limits, and explains a failure
