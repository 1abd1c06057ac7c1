"""The variables that torch and Ultralytics read as they load. They are set only in processes of our own."""

import os
from contextlib import suppress

from sweep.base.files import cache_dir


def set_worker_environment() -> None:
    settings = cache_dir() / "ultralytics"
    with suppress(OSError):  # Ultralytics then takes a temporary folder
        settings.mkdir(parents=True, exist_ok=True)
    os.environ.update(
        YOLO_CONFIG_DIR=str(settings),  # keeps it away from the user's own settings file
        YOLO_OFFLINE="true",  # no look-ups, downloads or telemetry
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        OMP_NUM_THREADS="1",
        CUBLAS_WORKSPACE_CONFIG=":4096:8",  # cuBLAS is deterministic only with a fixed workspace
        TRITON_DEFAULT_FP_FUSION="1",  # Triton 3.10 changes this default, and 3.9 warns of that
        PYTORCH_NVML_BASED_CUDA_CHECK="1",  # asking whether there is a GPU then leaves a process fit to fork
    )
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # GPU numbers as nvidia-smi shows them
