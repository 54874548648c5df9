"""Handing the products of a model's weights to ONNX Runtime, which on some processors has twice torch's speed."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from actdb.ingest.devices import cores
from actdb.ingest.models.onnx_runtime import compiled

MOST_BYTES = 800_000_000  # ONNX Runtime keeps its own copy of each matrix. Past this, the rest stay with torch.
FEWEST_WEIGHTS = 100_000


class Products:
    """Threads may share this. The weights must not change while it lasts."""

    def __init__(self) -> None:
        self.compiled: dict[tuple[int, int, bool], tuple[Callable[[np.ndarray], np.ndarray], Any]] = {}
        self.room, self.compiling = MOST_BYTES, Lock()

    def __call__(self, rows: Tensor, weight: Tensor, bias: Tensor | None, is_transposed: bool) -> Tensor | None:
        """None if torch should do it."""
        constants = {"weight": weight} | ({} if bias is None else {"bias": bias})
        is_fixed = all(isinstance(tensor, nn.Parameter) for tensor in constants.values())
        is_plain = all(tensor.dtype == torch.float32 and tensor.is_cpu for tensor in (rows, weight))
        if not (is_fixed and is_plain and weight.ndim == 2 and weight.numel() >= FEWEST_WEIGHTS):
            return None
        key = id(weight), id(bias), is_transposed
        with self.compiling:
            if key not in self.compiled:
                if weight.nbytes > self.room:
                    return None
                self.room -= weight.nbytes
                arrays = {name: tensor.detach().numpy() for name, tensor in constants.items()}
                node = "Gemm", ["x", *arrays], "y", {"transB": int(is_transposed)}
                self.compiled[key] = (
                    compiled([node], arrays, arrays["weight"]),
                    constants,
                )  # Kept, so the ids stay theirs.
        product = self.compiled[key][0](rows.reshape(-1, rows.shape[-1]).contiguous().numpy())
        return torch.from_numpy(product).unflatten(0, rows.shape[:-1] or (1,))


class UsingProducts(TorchFunctionMode):
    """Inside this, in one thread, plain products with a weight go to `products`."""

    def __init__(self, products: Products) -> None:
        super().__init__()
        self.products = products

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, result = getattr(func, "__name__", ""), None
        if not kwargs:
            if name == "linear":
                result = self.products(args[0], args[1], args[2] if args[2:] else None, True)
            elif name == "addmm":
                result = self.products(args[1], args[2], args[0], False)
            elif name in ("matmul", "__matmul__") and args[0].ndim > 1:
                result = self.products(args[0], args[1], None, False)
        return func(*args, **kwargs or {}) if result is None else result


def shared_out[Piece, Result](
    work: Callable[[Piece], Result], pieces: Iterable[Piece], on_cpu: bool = True
) -> list[Result]:
    """Giving every core pieces of its own beats every way of sharing one piece out."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(cores() if on_cpu else 1) as pool:
            return list(pool.map(work, pieces))
    finally:
        torch.set_num_threads(threads)
