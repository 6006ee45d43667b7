"""Transformers' GPT-2, with dropout, tied weights, clipping and AdamW over lists."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel


def train(device, steps=2, batch=2, length=64, width=384, layers=8, words=2000, foreach=True):
    config = GPT2Config(
        vocab_size=words,
        n_positions=length,
        n_embd=width,
        n_layer=layers,
        n_head=6,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = GPT2LMHeadModel(config).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, foreach=foreach)
    for _ in range(steps):
        tokens = torch.randint(words, (batch, length)).to(device)
        model(tokens, labels=tokens).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return model.state_dict().values()
