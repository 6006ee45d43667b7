"""Unlike programs that know nothing of hpsearch. Each has a `train` that returns what it learned."""

from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("[a-z]*.py"))

# A benchmark sets these, to have the allocator give back what is freed, and to name a cgroup to run in.
FRUGAL, GROUP = "BENCHMARK_FRUGAL", "BENCHMARK_GROUP"

_OBJECTIVE = """

def objective(trial):
    import ctypes, hashlib, os, pathlib, time

    if "BENCHMARK_FRUGAL" in os.environ:
        ctypes.CDLL(None).mallopt(-1, 2**17), ctypes.CDLL(None).mallopt(-3, 2**17)
    if group := os.environ.get("BENCHMARK_GROUP"):
        pathlib.Path(group, "cgroup.procs").write_text(str(os.getpid()))
    torch.manual_seed(0)
    began, found = time.perf_counter(), hashlib.sha256()
    results = list(train("cuda" if torch.cuda.is_available() else "cpu", **{sizes}))
    trial.set_user_attr("seconds", time.perf_counter() - began)
    for tensor in results:
        found.update(tensor.detach().cpu().contiguous().numpy().tobytes())
    return int(found.hexdigest()[:12], 16)
"""


def as_objective(name: str, **sizes: int) -> str:
    """The text of a file whose objective's value is a digest of every bit that the program learned."""
    return (FOLDER / f"{name}.py").read_text() + _OBJECTIVE.format(sizes=sizes)
