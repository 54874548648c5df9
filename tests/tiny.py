"""A small model of one's own, and pictures for it, for tests that need no real weights."""

import numpy as np
import torch
from PIL import Image
from torch import nn

import actdb

PREPROCESSING = actdb.Preprocessing(resize=40, crop=(32, 32))


class Tiny(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.first = nn.Conv2d(3, 4, 3, stride=2, padding=1)
            self.second = nn.Conv2d(4, 20, 3, stride=2)
            self.head = nn.Linear(20, 3)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        return self.head(self.relu(self.second(self.relu(self.first(x)))).mean((2, 3)))


def make():
    return Tiny(), PREPROCESSING


def noise_picture(seed, size=(60, 45)):
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def noise_folder(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        noise_picture(seed).save(folder / f"{seed:03}.png")
    return folder


def scan(pictures, db, **options):
    return actdb.ingest_images(pictures, db=db, **{"model": make(), "layers": ["second"]} | options)
