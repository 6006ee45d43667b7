"""Trials of one step."""

import os
import statistics
import tempfile
import time
from itertools import pairwise


def one_step(device: str) -> float:
    import torch

    model = torch.nn.Conv1d(4, 8, 5, device=device)
    optimizer = torch.optim.AdamW(model.parameters())
    loss = model(torch.randn(16, 4, 40, device=device)).mean()
    loss.backward()
    optimizer.step()
    return loss.item()


def ray_tune(device: str, trials: int) -> float:
    """Seconds from one trial's end to the next one's, each in a fresh process, as by default."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    from ray import tune

    with tempfile.TemporaryDirectory() as folder:
        ray.init(
            include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir=folder, object_store_memory=2**27
        )
        trial = tune.with_resources(
            lambda _: {"loss": one_step(device), "ended": time.time()},
            {"cpu": 1, "gpu": int(device == "cuda")},
        )
        results = tune.Tuner(
            trial,
            tune_config=tune.TuneConfig(num_samples=trials, max_concurrent_trials=1),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        ray.shutdown()
        ends = sorted(result.metrics["ended"] for result in results)
    return statistics.median(later - earlier for earlier, later in pairwise(ends))
