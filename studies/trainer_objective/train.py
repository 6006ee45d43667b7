"""An ordinary Optuna objective. The two lines that differ from plain Optuna are marked."""

import csv
from pathlib import Path

from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = Path(__file__).parents[1] / "simulated/sentences.csv"


def objective(trial):
    batch_size = trial.suggest_categorical("batch_size", [16, 32])
    micro_batch, accumulation = trial.split_batch(batch_size)  # added: smaller after an OOM

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    rows = list(csv.DictReader(SENTENCES.read_text().splitlines()))
    labels = sorted({row["label"] for row in rows})
    examples = [{**tokenizer(row["text"]), "label": labels.index(row["label"])} for row in rows]
    trainer = Trainer(
        model=AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(labels)),
        args=TrainingArguments(
            output_dir=trial.folder,  # optional: this trial's own, and kept over restarts
            learning_rate=trial.suggest_float("learning_rate", 2e-5, 2e-4, log=True),
            per_device_train_batch_size=micro_batch,
            per_device_eval_batch_size=micro_batch,
            gradient_accumulation_steps=accumulation,
            num_train_epochs=1,
            save_strategy="no",
            report_to="none",
        ),
        train_dataset=examples[24:],
        eval_dataset=examples[:24],
        processing_class=tokenizer,
    )
    trainer.train()
    return trainer.evaluate()["eval_loss"]
