"""InceptionV1 as Google's inception5h graph defines it, up to mixed5b."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from actdb.errors import UserError
from actdb.layer_names import BLOCKS

POOLED_BEFORE = ("mixed3a", "mixed4a", "mixed5a")


class ResponseNorm(nn.Module):
    """x / sqrt(bias + alpha * the sum of x^2 over neighbouring channels).

    The sum is a product with a banded matrix, taken a strip at a time so as to skip most of its zeros.
    """

    STRIP = 32

    def __init__(self, radius: int, bias: float, alpha: float) -> None:
        super().__init__()
        self.radius, self.bias = radius, bias
        distance = torch.arange(self.STRIP)[:, None] - torch.arange(-radius, self.STRIP + radius)
        self.band: Tensor
        self.register_buffer("band", alpha * (distance.abs() <= radius).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        squares, channels = (x * x).flatten(2), int(x.shape[1])
        sums = []
        for start in range(-self.radius, channels - self.radius, self.STRIP):
            low, high = max(start, 0), min(start + self.STRIP + 2 * self.radius, channels)
            sums.append(self.band[:, low - start : high - start] @ squares[:, low:high])
        return x / (torch.cat(sums, 1) + self.bias).sqrt().reshape(x.shape)


class Mixed(nn.ModuleDict):
    """One block. It returns its four branches side by side, before their ReLU."""

    def __init__(self, inputs: int, one: int, neck3: int, three: int, neck5: int, five: int, pooled: int) -> None:
        super().__init__(
            {
                "1x1": nn.Conv2d(inputs, one, 1),
                "3x3_bottleneck": nn.Conv2d(inputs, neck3, 1),
                "3x3": nn.Conv2d(neck3, three, 3, padding=1),
                "5x5_bottleneck": nn.Conv2d(inputs, neck5, 1),
                "5x5": nn.Conv2d(neck5, five, 5, padding=2),
                "pool_reduce": nn.Conv2d(inputs, pooled, 1),
            }
        )

    def forward(self, x: Tensor) -> Tensor:
        branches = [
            self["1x1"](x),
            self["3x3"](self["3x3_bottleneck"](x).relu()),
            self["5x5"](self["5x5_bottleneck"](x).relu()),
            self["pool_reduce"](functional.max_pool2d(x, 3, 1, 1)),
        ]
        return torch.cat(branches, 1)


def halve(x: Tensor) -> Tensor:
    """On an even size, ceil_mode is TensorFlow's SAME padding: none before and one after."""
    return functional.max_pool2d(x, 3, 2, ceil_mode=True)


class InceptionV1(nn.Module):
    """Takes RGB values of 0 to 255, less 117. `lucent` gives that library's response norm in place of the graph's."""

    def __init__(self, lucent: bool = False) -> None:
        super().__init__()
        norm = (4, 1.0, 1e-4 / 9) if lucent else (5, 2.0, 1e-4)
        self.conv2d0 = nn.Conv2d(3, 64, 7, stride=2)
        self.norm0 = ResponseNorm(*norm)
        self.conv2d1 = nn.Conv2d(64, 64, 1)
        self.conv2d2 = nn.Conv2d(64, 192, 3, padding=1)
        self.norm1 = ResponseNorm(*norm)
        for name, channels in BLOCKS.items():
            self.add_module(name, Mixed(*channels))

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm0(halve(self.conv2d0(functional.pad(x, (2, 3, 2, 3))).relu()))
        x = self.norm1(self.conv2d2(self.conv2d1(x).relu()).relu())
        for name in BLOCKS:
            x = self.get_submodule(name)(halve(x) if name in POOLED_BEFORE else x).relu()
        return x

    def load_published(self, tensors: Mapping[str, Tensor], file_name: str) -> None:
        """Load weights named as in inception5h.pth: our mixed4e.1x1.bias is its mixed4e_1x1_pre_relu_conv.bias."""
        state = {}
        for name, own in self.state_dict().items():
            module, kind = name.rsplit(".", 1)
            published = f"{module.replace('.', '_')}_pre_relu_conv.{kind}"
            if published not in tensors or tensors[published].shape != own.shape:
                raise UserError(
                    f"{file_name} does not hold InceptionV1's weights: "
                    f"it has no {published} of shape {list(own.shape)}. For another architecture, pass --model."
                )
            state[name] = tensors[published]
        self.load_state_dict(state)
