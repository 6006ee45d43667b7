"""A Trainer's search, and exports that `from_pretrained` opens."""

import pytest

from tests.support import ROOT

MODEL = """
import tempfile, torch, hpsearch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

SIZES = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1)
SIZES["vocab_size"] = 4000
tokens = (torch.randint(50, (72, 1), generator=torch.Generator().manual_seed(0)) + torch.arange(64)) % 4000
"""
SEARCH = """
rows = [{"input_ids": row, "labels": row} for row in tokens]

def model_init(trial):
    spread = trial.suggest_float("spread", 0.1, 0.2) if trial else SPREAD
    return LlamaForCausalLM(LlamaConfig(**SIZES, initializer_range=spread))

class Mine(Trainer):
    def __init__(self, *, scale, **given):
        super().__init__(**given)
        self.scale = scale

    def compute_loss(self, model, inputs, return_outputs=False, **given):
        loss, outputs = super().compute_loss(model, inputs, True, **given)
        return (self.scale * loss, outputs) if return_outputs else self.scale * loss

def make():
    plan = dict(max_steps=4, eval_strategy="steps", eval_steps=1, save_steps=4)
    plan |= dict(optim="sgd", per_device_train_batch_size=64)
    args = TrainingArguments(tempfile.mkdtemp(dir="."), report_to=[], use_cpu=True, disable_tqdm=True, **plan)
    sets = {"a": rows[:4], "b": rows[4:8]}
    return Mine(scale=2, model_init=model_init, args=args, train_dataset=rows[8:], eval_dataset=sets)

def search(high, trials):
    return hpsearch.hyperparameter_search(
        make(),
        hp_space=lambda trial: {"learning_rate": trial.suggest_float("learning_rate", 0.1, 1)},
        compute_objective=both,
        n_trials=trials,
        backend="optuna",
        gc_after_trial=True,
        memory_limit="150MB",
        start_method=START,
    )

both = lambda metrics: metrics["eval_a_loss"] + metrics["eval_b_loss"]
SPREAD = 0.5
search(1, 1)
best = search(1, 2)
result = best.run_summary
trial = result.best_trial
assert type(best).__name__ == "BestRun" and best.run_id == str(trial.number) and len(result.study.trials) == 2
assert trial.user_attrs["micro_batch"] < 64 and list(trial.intermediate_values) == [1, 2, 3, 4], trial
SPREAD, trainer = best.hyperparameters["spread"], make()
trainer.args.learning_rate = best.hyperparameters["learning_rate"]
trainer.train()
assert abs(both(trainer.evaluate()) - best.objective) < 1e-4
saved = LlamaForCausalLM.from_pretrained(result.best_folder / "checkpoint-4")
assert torch.allclose(saved.lm_head.weight, trainer.model.lm_head.weight, atol=1e-5)
"""


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_trainers_search_splits_resumes_and_finds_what_the_trainer_alone_gives(project, start):
    project.python(f"START = {start!r}\n{MODEL}{SEARCH}")


TASK = """
import peft

class Language(hpsearch.Task):
    metric = "loss"

    def datasets(self, params):
        return list(tokens[8:, :8]), list(tokens[:8, :8])

    def model(self, params):
        model = LlamaForCausalLM.from_pretrained("base")
        return peft.get_peft_model(model, peft.LoraConfig(target_modules=["v_proj"])) if ADAPTS else model

    def loss(self, model, batch):
        return model(batch, labels=batch).loss * len(batch), len(batch)

LlamaForCausalLM(LlamaConfig(**SIZES)).save_pretrained("base")
result = hpsearch.run(Language, trials=1, overrides={"params.epochs": 1, "precision": "fp32"})
result.export("exported")
base = LlamaForCausalLM.from_pretrained("base")
before = base(tokens[:2]).logits
model = peft.PeftModel.from_pretrained(base, "exported") if ADAPTS else base.from_pretrained("exported")
ours = hpsearch.load_model("exported", trust_code=True).module
after = model(tokens[:2]).logits
assert torch.equal(after, ours(tokens[:2]).logits) and not torch.equal(before, after)
"""


@pytest.mark.slow
@pytest.mark.parametrize("adapts", [False, True])
def test_an_export_loads_with_from_pretrained(project, adapts):
    project.python(f"ADAPTS = {adapts}\n{MODEL}{TASK}")


GENERATING = """
import numpy as np, hpsearch, tokenizers
from transformers import PreTrainedTokenizerFast, Seq2SeqTrainer, Seq2SeqTrainingArguments, T5Config
from transformers import T5ForConditionalGeneration

words = tokenizers.models.WordLevel({word: index for index, word in enumerate("_.abcd")}, "_")
inner = tokenizers.Tokenizer(words)
tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="_", eos_token=".")
rows = [{"input_ids": [2 + index % 4, 1], "labels": [2 + index % 4, 1]} for index in range(16)]
sizes = dict(vocab_size=6, d_model=32, d_ff=32, num_layers=1, num_heads=2, d_kv=8, dropout_rate=0.0)
model_init = lambda: T5ForConditionalGeneration(T5Config(**sizes, decoder_start_token_id=0))
"""


@pytest.mark.slow
def test_the_manuals_metric_that_needs_generate(project):
    page = (ROOT / "docs/resuming-loops.md").read_text()
    example = page.partition("needs `generate`")[2].split("```")[1].removeprefix("python")
    space = "lambda trial: {'learning_rate': trial.suggest_float('rate', 0.01, 0.02), 'num_train_epochs': 20}"
    example = example.replace("...", "train_dataset=rows, eval_dataset=rows[:4]")
    example = example.replace('"maximize"', f'"maximize", n_trials=1, hp_space={space}')
    assert project.python(f"{GENERATING}{example}print(best.objective)").endswith("1.0\n")
