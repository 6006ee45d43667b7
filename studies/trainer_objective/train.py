"""An ordinary Optuna objective. The lines that differ from plain Optuna are marked."""

import csv
from pathlib import Path

from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

import hpsearch

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = Path(__file__).parents[1] / "simulated/sentences.csv"


def objective(trial):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    rows = list(csv.DictReader(SENTENCES.read_text().splitlines()))
    labels = sorted({row["label"] for row in rows})
    examples = [{**tokenizer(row["text"]), "label": labels.index(row["label"])} for row in rows]
    args = TrainingArguments(
        learning_rate=trial.suggest_float("learning_rate", 2e-5, 2e-4, log=True),
        per_device_train_batch_size=trial.suggest_categorical("batch_size", [16, 32]),
        num_train_epochs=trial.suggest_int("epochs", 2, 4),
        eval_strategy="epoch",
        save_strategy="no",
        report_to="none",
    )
    callback = hpsearch.TrainerCallback(trial, args)  # added
    trainer = Trainer(
        model=AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(labels)),
        args=args,
        train_dataset=examples[24:],
        eval_dataset=examples[:24],
        processing_class=tokenizer,
        callbacks=[callback],  # added
    )
    trainer.train(resume_from_checkpoint=callback.checkpoint)  # changed
    return trainer.evaluate()["eval_loss"]
