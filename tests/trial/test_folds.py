"""Cross-validation inside one trial."""

import pytest

from tests.paging.test_callbacks import LIGHTNING, OBJECTIVE, TRAINER

KILLER = """
import os, pathlib

def maybe_kill(trial, fold, step):
    mark = pathlib.Path(__file__).with_name("kill")
    if (fold, step) == (1, 7) and mark.exists():
        mark.unlink()
        os.kill(os.getpid(), 9)
"""
FOLDS = {
    "lightning": LIGHTNING
    + """
def objective(trial):
    torch.manual_seed(0)
    losses = []
    for fold in range(3):
        class Killer(lightning.Callback):
            def on_train_batch_end(self, trainer, *_):
                maybe_kill(trial, fold, trainer.global_step)
                print("a step of fold", fold)
        callback, rows = hpsearch.LightningCallback(trial, "loss", 16), torch.randn(48, 4) + fold
        quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False)
        trainer = lightning.Trainer(max_epochs=3, callbacks=[callback, Killer()], **quiet)
        loaders = DataLoader(rows, 16, shuffle=True), DataLoader(rows, 16)
        trainer.fit(Line(True), *loaders, ckpt_path=callback.checkpoint)
        losses.append(trainer.callback_metrics["loss"])
    return sum(losses)
""",
    "trainer": TRAINER
    + """
def objective(trial):
    torch.manual_seed(0)
    plan = dict(num_train_epochs=3, learning_rate=0.01, eval_strategy="epoch", save_strategy="epoch")
    args = TrainingArguments(report_to=[], use_cpu=True, per_device_train_batch_size=16, **plan,
                             load_best_model_at_end=True, disable_tqdm=True)
    losses = []
    for fold in range(3):
        class Killer(transformers.TrainerCallback):
            def on_step_end(self, args, state, *_, **__):
                maybe_kill(trial, fold, state.global_step)
                print("a step of fold", fold)
        tokens = torch.randint(50, (48, 6), generator=torch.Generator().manual_seed(fold))
        rows = [dict(input_ids=row, labels=row) for row in tokens]
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES))
        callback = hpsearch.TrainerCallback(trial, args)
        trainer = Trainer(model, args, train_dataset=rows, eval_dataset=rows, callbacks=[callback, Killer()])
        trainer.train(resume_from_checkpoint=callback.checkpoint)
        losses.append(trainer.evaluate()["eval_loss"])
    return sum(losses)
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("library", FOLDS)
def test_each_fold_trains_its_own_model_and_resumes_from_its_own_checkpoint(rig, library):
    rig.project.write("train.py", KILLER + FOLDS[library])
    calm = rig.train(**OBJECTIVE)
    rig.project.write("kill", "")
    killed = rig.train(**OBJECTIVE)
    assert calm.ending.value == killed.ending.value is not None and killed["restarts"] == 1, killed.story
    logs = [trial.folder.log.read_text() for trial in (calm, killed)]
    steps = [[log.count(f"a step of fold {fold}") for fold in range(3)] for log in logs]
    assert steps == [[9, 9, 9], [12, 9, 9]] and logs[0].count("Report ") == 3


def test_a_step_keeps_the_first_folds_value(project):
    project.write(
        "train.py",
        """
        def objective(trial):
            for fold in range(2):
                for epoch in range(2):
                    trial.report(10 * fold + epoch, epoch)
            return 0
        """,
    )
    project.run("run", project.study(**OBJECTIVE))
    assert project.trials()[0].intermediate_values == {0: 0, 1: 1}
