"""Choosing where torch runs, checking it against the CPU, and keeping it in true float32."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from actdb.errors import UserError
from actdb.messages import say

if TYPE_CHECKING:
    import torch

place_on_machine = 0  # A cluster sets this on each worker, so that those on one machine take different GPUs.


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


def choose_device(name: str) -> torch.device:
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
    if name == "cuda" and place_on_machine:
        return torch.device(name, place_on_machine % torch.cuda.device_count())
    return torch.device(name)


class CheckedDevice:
    """Does some work on the device asked for. An accelerator's first result is compared with the CPU's.

    Where an accelerator differs, lacks an operation or has no memory, `auto` goes on with the CPU. A device that was
    named is refused. `prepare` gives the function that does the work on a device. Threads may share this.
    """

    def __init__(
        self, name: str, prepare: Callable[[torch.device], Callable[..., Any]], agree: Callable[[Any, Any], bool]
    ) -> None:
        self.device, self.is_auto = choose_device(name), device_meant(name) == "auto"
        self.prepare, self.agree = prepare, agree
        self.work: Callable[..., Any] | None = None
        self.turn = Lock()

    def __call__(self, *arguments: Any) -> Any:
        with self.turn:
            if self.device.type != "cpu":
                try:
                    with within_memory():
                        return self.accelerated(*arguments)
                except Exception as error:  # Each backend fails in its own way.
                    self.give_up(error)
            self.work = self.work or self.prepare(self.device)
            return self.work(*arguments)

    def accelerated(self, *arguments: Any) -> Any:
        if self.work:
            return self.work(*arguments)
        work = self.prepare(self.device)
        result = work(*arguments)
        if not self.agree(result, self.prepare(choose_device("cpu"))(*arguments)):
            raise UserError("It gives other values than the CPU")
        self.work = work
        return result

    def give_up(self, error: Exception) -> None:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        if not self.is_auto:
            raise UserError(
                f"{self.device} cannot be used. {cause}. Use --device cpu: finished work is kept."
            ) from error
        say(f"{self.device} cannot be used, so the work goes on with the CPU. {cause}.")
        self.device, self.work = choose_device("cpu"), None


def is_close(values: np.ndarray, right: np.ndarray, tolerance: float) -> bool:
    """`tolerance` is a share of the largest right value."""
    allowed = tolerance * np.abs(right[np.isfinite(right)]).max(initial=0)
    return values.shape == right.shape and np.allclose(values, right, rtol=0, atol=allowed, equal_nan=True)


@contextmanager
def within_memory() -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError("It has too little free memory for this model") from error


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
