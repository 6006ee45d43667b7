"""Transformers' vision transformer under autocast, with a fused optimizer."""

import torch
from transformers import ViTConfig, ViTForImageClassification


def train(device):
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 10, "num_attention_heads": 2}
    model = ViTForImageClassification(ViTConfig(image_size=64, patch_size=4, **sizes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    for _ in range(2):
        with torch.autocast(device, torch.bfloat16):
            loss = model(torch.randn(24, 3, 64, 64).to(device), labels=torch.arange(24).to(device) % 2).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.parameters()
