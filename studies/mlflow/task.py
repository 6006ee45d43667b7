"""Is a simulated point inside the unit sphere?"""

import os
from itertools import pairwise

import torch
from torch import nn
from torch.utils.data import TensorDataset

import hpsearch

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
import mlflow


class Tracked(hpsearch.Task):
    def space(self):
        return {"layers": [[32], [64, 32]], "learning_rate": {"low": 3e-3, "high": 1e-1, "log": True}}

    def datasets(self, params):
        points = 0.65 * torch.randn(1200, 3)
        return [TensorDataset(part, (part.norm(dim=1) < 1).long()) for part in points.split(1000)]

    def model(self, params):
        sizes = [3, *params["layers"]]
        hidden = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())]
        return nn.Sequential(*hidden, nn.Linear(sizes[-1], 2))

    def learning_rate_scheduler(self, optimizer, params, steps):
        return torch.optim.lr_scheduler.OneCycleLR(optimizer, params["learning_rate"], total_steps=steps)

    def on_start(self, run):
        mlflow.set_tracking_uri(self.study.options["tracking_uri"])
        mlflow.set_experiment(self.study.name)
        known = run.folder / "mlflow_run"  # so that a resumed trial stays one run
        self.mlflow_run = mlflow.start_run(known.read_text() if known.exists() else None, run_name=run.id)
        known.write_text(self.mlflow_run.info.run_id)
        mlflow.log_params(run.params)

    def on_update(self, run):
        self.log("weight_norm", nn.utils.get_total_norm(run.model.parameters()))

    def on_validation(self, run, metrics):
        mlflow.log_metrics(metrics, step=run.step)

    def on_end(self, run, outcome):
        status = {"complete": "FINISHED", "error": "FAILED", "paused": "SCHEDULED"}.get(outcome, "KILLED")
        mlflow.MlflowClient().set_terminated(self.mlflow_run.info.run_id, status)
