"""Hugging Face's Trainer on a BERT, with a save and an evaluation."""

import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


def train(device):
    sizes = {"hidden_size": 192, "intermediate_size": 768, "num_hidden_layers": 6, "num_attention_heads": 3}
    model = BertForSequenceClassification(BertConfig(vocab_size=2000, **sizes))
    rows = [{"input_ids": torch.randint(2000, (128,)), "labels": index % 2} for index in range(48)]
    with tempfile.TemporaryDirectory() as folder:
        plan = {"per_device_train_batch_size": 24, "max_steps": 2, "save_steps": 1, "report_to": []}
        args = TrainingArguments(folder, use_cpu=device == "cpu", disable_tqdm=True, **plan)
        trainer = Trainer(model, args, train_dataset=rows, eval_dataset=rows[:8])
        trainer.train()
        saved = BertForSequenceClassification.from_pretrained(f"{folder}/checkpoint-1")
    return [*model.parameters(), *saved.parameters(), torch.tensor(trainer.evaluate()["eval_loss"])]
