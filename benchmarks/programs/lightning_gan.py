"""A GAN in Lightning, with two optimizers and manual optimization."""

import lightning
import torch
from torch import nn
from torch.nn.functional import softplus


def network(outputs):
    hidden = [layer for _ in range(12) for layer in (nn.Linear(128, 128), nn.GELU())]
    return nn.Sequential(nn.Linear(2, 128), *hidden, nn.Linear(128, outputs))


class Gan(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization, self.maker, self.critic = False, network(2), network(1)

    def training_step(self, real):
        for optimizer, sign in zip(self.optimizers(), (-1, 1), strict=True):
            optimizer.zero_grad()
            made = self.critic(self.maker(torch.randn_like(real)))
            self.manual_backward(softplus(sign * made).mean() + softplus(-self.critic(real)).mean())
            optimizer.step()

    def configure_optimizers(self):
        return [torch.optim.Adam(part.parameters()) for part in (self.maker, self.critic)]


def train(device):
    model, quiet = Gan(), {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(accelerator=device, max_epochs=1, enable_model_summary=False, **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.randn(2, 8192, 2), None))
    return model.parameters()
