"""The device that a worker computes on, and the profile that it offers."""

import ctypes
import os
import platform
from dataclasses import dataclass
from functools import cache
from typing import Literal

import torch
from torch import Tensor, nn
from ultralytics.utils.cpu import CPUInfo

from sweep.base import machine
from sweep.base.errors import InputError
from sweep.config.recipe import Recipe
from sweep.store.records import Profile
from sweep.training.fusing import can_fuse

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


def resolve_devices(request: str) -> list[str]:
    """One entry for each worker: every GPU asked for, or every CPU core."""
    count = torch.cuda.device_count() if request != "cpu" and torch.cuda.is_available() else 0
    if request in ("auto", "cpu"):
        return [f"cuda:{index}" for index in range(count)] or ["cpu"] * machine.cores()
    wanted = [int(index) for index in request.split(",")]
    if max(wanted) >= count:
        found = f"GPUs 0 to {count - 1}" if count else "no CUDA GPU"
        raise InputError(f"device: GPU {max(wanted)} is not there: PyTorch sees {found}. Pass --device auto or cpu.")
    return [f"cuda:{index}" for index in wanted]


def has_native_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def offer_profile(device: str) -> Profile:
    mixed: Literal["fp16", "bf16", "fp32"]
    if device == "cpu":
        features = [torch.backends.cpu.get_cpu_capability(), *(["bf16"] if has_native_bfloat16() else [])]
        name = f"{CPUInfo.name()} ({', '.join(features)})"
        mixed = "bf16" if has_native_bfloat16() else "fp32"
    else:
        name = torch.cuda.get_device_name(device)
        # fp16 gives NaN losses on the GTX 16 series and its Quadro twins.
        broken = any(chip in name for chip in ("GTX 16", "T400", "T550", "T600", "T1000", "T1200", "T2000"))
        mixed = "fp32" if broken else "fp16"
    # Ultralytics measured channels-last as three times slower on Windows GPUs.
    channels_last = device == "cpu" or platform.system() != "Windows"
    kind = torch.device(device).type
    fused = kind == "cuda" and channels_last and can_fuse(device)
    return Profile(device=kind, name=name, mixed_precision=mixed, channels_last=channels_last, threads=1, fused=fused)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    profile: Profile

    @classmethod
    def start(cls, device: str, profile: Profile | None = None, *, deterministic: bool) -> "Compute":
        """Set this process up for training, by default with the profile that the device offers."""
        profile = profile or offer_profile(device)
        torch.set_num_threads(profile.threads)
        if device == "cpu":
            os.environ["RAYON_NUM_THREADS"] = str(profile.threads)  # the evaluator's; the other cores have workers
            _keep_freed_memory()
        else:
            torch.cuda.set_device(device)
            torch.cuda.set_stream(_stream(device))
            torch.use_deterministic_algorithms(deterministic, warn_only=True)
            torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
            torch.backends.cudnn.deterministic = deterministic
            torch.backends.cudnn.benchmark = not deterministic
        return cls(torch.device(device), profile)

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.profile.channels_last else torch.contiguous_format

    def precision(self, recipe: Recipe) -> torch.dtype:
        return DTYPES[self.profile.mixed_precision if recipe.amp == "auto" else recipe.amp]

    def place(self, model: nn.Module) -> None:
        model.to(self.device).to(memory_format=self.layout)

    def as_input(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.device, non_blocking=True).to(torch.float32, memory_format=self.layout).div_(255)

    def seed(self, value: int) -> None:
        torch.default_generator.manual_seed(value)
        if self.is_cuda:
            torch.cuda.manual_seed(value)

    def synchronize(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.device)


@cache
def _stream(device: str) -> torch.cuda.Stream:
    """All of a worker's work is on one stream, and not the default one, on which no graph can be recorded."""
    return torch.cuda.Stream(device)


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "ALLOC_FAILED", "unable to find an engine")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, and every step then faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
