"""A pretrained transformer, fine-tuned to classify the texts of a CSV file."""

import csv
import json

import numpy as np
import torch
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    GradientCheckpointingLayer,
)

import hpsearch
from hpsearch.data import Rows, RowWriter


class TextClassifier(hpsearch.Task):
    def prepare(self):
        """Download and tokenise once. Trials only map the result."""
        name, labels = self.study.options["model"], []
        AutoModel.from_pretrained(name).save_pretrained(self.cache / "model")
        tokenizer = AutoTokenizer.from_pretrained(name)
        with (
            self.study.data.train.open(encoding="utf-8-sig") as file,
            RowWriter(self.cache / "tokens", "int32") as rows,
        ):
            for row in csv.DictReader(file):
                rows.append(
                    tokenizer.encode(
                        row["text"], truncation=True, max_length=self.study.options["max_tokens"]
                    )
                )
                labels.append(row["label"])
        (self.cache / "labels.json").write_text(json.dumps(labels))

    def labels(self):
        return np.unique(json.loads((self.cache / "labels.json").read_text()), return_inverse=True)

    def facts(self):
        return hpsearch.Facts(labels=self.labels()[0].tolist())

    def datasets(self, params):
        examples = list(zip(Rows(self.cache / "tokens"), self.labels()[1].tolist(), strict=True))
        return torch.utils.data.random_split(examples, [0.8, 0.2])  # seeded by the study

    def sizes(self, dataset, params):
        return [len(tokens) for tokens, _ in dataset]

    def collate(self, examples):
        rows = [torch.tensor(tokens).long() for tokens, _ in examples]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
        inputs = {"input_ids": padded.clamp(min=0), "attention_mask": (padded >= 0).long()}
        return inputs, torch.tensor([label for _, label in examples])

    def model(self, params):
        return AutoModelForSequenceClassification.from_pretrained(
            self.cache / "model", num_labels=len(self.stored.labels)
        )

    def recomputable(self, model):
        return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]

    def loss(self, model, batch):
        inputs, targets = batch
        logits = model(**inputs).logits
        total = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
        return hpsearch.Loss(total, len(targets), logits, targets)
