"""A pretrained ResNet, fine-tuned on simulated pictures of stripes. Its batch norm needs whole batches."""

import math

import torch
from transformers import ResNetForImageClassification

import hpsearch

DIRECTIONS = 4


class Stripes(torch.utils.data.Dataset):
    """The class is their direction. Put your own pictures here."""

    def __init__(self, numbers, side):
        self.numbers, self.side = numbers, side

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, index):
        generator = torch.Generator().manual_seed(self.numbers[index])
        label, places = index % DIRECTIONS, torch.arange(self.side)
        angle, frequency = math.pi * label / DIRECTIONS, 0.1 + 0.3 * torch.rand((), generator=generator)
        waves = torch.sin(frequency * (math.cos(angle) * places + math.sin(angle) * places[:, None]))
        return waves + torch.randn(3, self.side, self.side, generator=generator), label


class FineTune(hpsearch.Task):
    metric = "loss"

    def prepare(self):
        ResNetForImageClassification.from_pretrained(self.study.options["model"]).save_pretrained(self.cache)

    def datasets(self, params):
        count, side = self.study.options["pictures"], self.study.options["side"]
        return Stripes(range(count), side), Stripes(range(count, count + count // 8), side)

    def model(self, params):
        model = ResNetForImageClassification.from_pretrained(
            self.cache, num_labels=DIRECTIONS, ignore_mismatched_sizes=True
        )
        return model.to(memory_format=torch.channels_last)  # faster, and its convolutions copy less

    def loss(self, model, batch):
        pictures, targets = batch
        logits = model(pictures).logits
        total = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
        return hpsearch.Loss(total, len(targets), logits, targets)
