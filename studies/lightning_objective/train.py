"""Is a cloud of points a ring or a disc? The lines that differ from plain Optuna are marked."""

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import hpsearch


def clouds(count, seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(2, (count,), generator=generator)
    directions = nn.functional.normalize(torch.randn(count, 2048, 2, generator=generator), dim=2)
    radii = torch.rand(count, 2048, 1, generator=generator) ** (0.5 - 0.4 * labels[:, None, None])
    return TensorDataset(directions * radii, labels)


class Classifier(L.LightningModule):
    def __init__(self, width, learning_rate):
        super().__init__()
        self.each_point = nn.Sequential(nn.Linear(2, width), nn.ReLU())
        self.head, self.learning_rate = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2)), learning_rate

    def training_step(self, batch):
        points, labels = batch
        return nn.functional.cross_entropy(self.head(self.each_point(points).mean(1)), labels)

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch))

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.learning_rate)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)]


def objective(trial):
    width = trial.suggest_categorical("width", [32, 64])
    model = Classifier(width, trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True))
    callback = hpsearch.LightningCallback(trial, monitor="val_loss", batch_size=128)  # added
    training = DataLoader(clouds(512, seed=0), callback.micro_batch, shuffle=True)  # changed
    validation = DataLoader(clouds(128, seed=1), callback.micro_batch)  # changed
    trainer = L.Trainer(
        max_epochs=9, callbacks=[callback], default_root_dir=trial.folder, enable_progress_bar=False
    )
    trainer.fit(model, training, validation, ckpt_path=callback.checkpoint)  # changed
    return trainer.callback_metrics["val_loss"].item()
