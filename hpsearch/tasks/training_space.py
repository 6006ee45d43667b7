"""The training parameters, which every task has."""

from hpsearch.space import Parameter

TRAINING = {
    "batch_size": Parameter(kind="int", default=[16, 32, 64], first=32, at_least=1, words=("full",)),
    "epochs": Parameter(kind="int", default=10, first=10, at_least=1),
    "optimizer": Parameter(
        kind="word", default="adamw", first="adamw", words=("adamw", "adam", "sgd", "muon")
    ),
    "learning_rate": Parameter(
        kind="float", default={"low": 1e-4, "high": 1e-2, "log": True}, first=1e-3, at_least=0
    ),
    "weight_decay": Parameter(
        kind="float", default={"low": 1e-4, "high": 0.3, "log": True}, first=0.01, at_least=0
    ),
    "max_grad_norm": Parameter(kind="float", default=1.0, first=1.0, at_least=0),  # 0: no clipping
    "warmup_fraction": Parameter(kind="float", default=0.1, first=0.1, at_least=0, at_most=1),
    "schedule": Parameter(
        kind="word", default="cosine", first="cosine", words=("cosine", "exponential", "constant")
    ),
    "decay_rate": Parameter(kind="float", default=0.9, first=0.9, above=0, at_most=1),
}
