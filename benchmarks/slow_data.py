"""Tasks whose data is slow, for feeding.py. With `[options] step`, a step also sleeps, as if on a GPU."""

import io
import random
import time

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter
from torch import nn

import hpsearch

BATCH = 32


class Slow:
    """Takes `seconds` for each batch: waiting, as for a disk, or computing."""

    def __init__(self, count: int, seconds: float, computes: bool) -> None:
        self.count, self.seconds, self.computes = count, seconds / BATCH, computes

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        until = time.thread_time() + self.seconds
        while self.computes and time.thread_time() < until:
            pass
        time.sleep(0 if self.computes else self.seconds)
        return torch.randn(3, 8, 8), index % 2


class Photos:
    """Simulated JPEGs of 500 by 375, decoded, cropped, resized, flipped and brightened at random."""

    def __init__(self, count: int) -> None:
        self.count, self.files = count, []
        for seed in range(16):
            noise = np.random.default_rng(seed).integers(0, 256, (375, 500, 3), dtype=np.uint8)
            Image.fromarray(noise).filter(ImageFilter.GaussianBlur(1)).save(
                file := io.BytesIO(), "JPEG", quality=90
            )
            self.files.append(file.getvalue())

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image, side = Image.open(io.BytesIO(self.files[index % 16])), random.randint(200, 375)
        left, top = random.randint(0, 500 - side), random.randint(0, 375 - side)
        image = image.resize((224, 224), Image.BILINEAR, (left, top, left + side, top + side))
        image = image.transpose(Image.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image
        image = ImageEnhance.Brightness(image).enhance(random.uniform(0.6, 1.4))
        return torch.from_numpy(np.array(image)).permute(2, 0, 1).float().div_(255), index % 2


def network() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 8, 8, stride=8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))


class SlowData(hpsearch.Task):
    def datasets(self, params):
        options = self.study.options
        counts = (options["steps"] * BATCH, BATCH)
        if "data" in options:
            return [Slow(count, options["data"], options["computes"]) for count in counts]
        return [Photos(count) for count in counts]

    def model(self, params):
        return network()

    def loss(self, model, batch):
        time.sleep(self.study.options["step"] * model.training)
        return super().loss(model, batch)
