"""Choosing where torch runs, and keeping it in true float32."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actdb.errors import UserError

if TYPE_CHECKING:
    import torch


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def device_meant(name: str) -> str:
    return (name if name != "auto" else os.environ.get("ACTDB_DEVICE") or name).strip().lower()


def means_cpu(name: str) -> bool:
    """Whether the device is surely the CPU, known without the seconds that importing torch takes."""
    gpu_drivers = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
    no_gpu = sys.platform == "linux" and not any(Path(driver).exists() for driver in gpu_drivers)
    name = device_meant(name)
    return name == "cpu" or (name == "auto" and no_gpu)


def choose_device(name: str) -> "torch.device":
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    origin = " (from ACTDB_DEVICE)" if name == "auto" else ""
    name = device_meant(name)
    if name == "auto":
        name = next(kind for kind in present if present[kind])
    kind, _, number = name.partition(":")
    if kind not in present or not (number or "0").isdigit():
        raise UserError(f"Unknown device {name!r}{origin}. Use auto, cpu, cuda, cuda:N or mps.")
    if not present[kind] or (kind == "cuda" and int(number or 0) >= torch.cuda.device_count()):
        raise UserError(f"torch finds no device {name}{origin} on this machine. Use --device cpu.")
    return torch.device(name)


@contextmanager
def within_memory() -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU has too little free memory for this model. Free some, or use --device cpu: finished work is kept."
        ) from error


@contextmanager
def true_float32() -> Iterator[None]:
    """No gradients, and no TF32, which CUDA's convolutions would otherwise use in place of float32."""
    import torch

    backends: Any = torch.backends
    switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        with torch.no_grad():
            yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision
