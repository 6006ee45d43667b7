"""Transformers' T5 writes by beam search, in inference mode."""

import torch
from transformers import T5Config, T5ForConditionalGeneration


def train(device):
    config = T5Config(
        vocab_size=1000, d_model=256, d_ff=512, num_layers=8, num_heads=4, decoder_start_token_id=0
    )
    model = T5ForConditionalGeneration(config).to(device).eval()
    with torch.inference_mode():
        prompts = torch.randint(2, 1000, (24, 128)).to(device)
        keys = {"num_beams": 4, "max_new_tokens": 4, "output_scores": True, "return_dict_in_generate": True}
        written = model.generate(prompts, **keys)
    return written.sequences, written.sequences_scores
