"""Two hosts finish a study, though one is cut off for a minute. Needs root, `ip` and `unshare`.

    python -m benchmarks.partition [--trials 60] [--seconds 60]

The hosts are network namespaces, joined by a cable of their own, each with its own name and work folder. The
first runs `hpsearch db start`. Exits with 1 unless every trial finished exactly once.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.chaos import EPOCHS, STEPS, STUDY, TASK
from hpsearch.util.text import aligned

ADDRESSES = {"first": "192.0.2.1", "second": "192.0.2.2"}  # reserved for examples, and seen only inside


class Host:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder, self.namespace = name, folder / name, f"hpsearch-{os.getpid()}-{name}"
        self.folder.mkdir()
        self.log = self.folder / "worker.log"
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("HPSEARCH_")
        }
        self.environment["OMP_NUM_THREADS"] = "1"

    def ip(self, *words: str) -> None:
        subprocess.run(["ip", "-netns", self.namespace, *words], check=True)

    def start(self, *words: str, **options: object) -> subprocess.Popen[str]:
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', self.name]
        command = ["ip", "netns", "exec", self.namespace, *named, sys.executable, "-m", "hpsearch", *words]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **options)

    def ask(self, *words: str) -> str:
        return self.start(*words, stdout=subprocess.PIPE).communicate()[0]

    @contextmanager
    def working(self, *words: str) -> Iterator[subprocess.Popen[str]]:
        with self.log.open("w") as log, self.start(*words, "--devices=cpu", stdout=log, stderr=log) as worker:
            try:
                yield worker
            finally:
                worker.kill()

    def wait_to_say(self, words: str, worker: subprocess.Popen[str]) -> None:
        while words not in self.log.read_text():
            assert worker.poll() is None, self.log.read_text()
            time.sleep(0.1)


@contextmanager
def two_hosts(folder: Path) -> Iterator[list[Host]]:
    first, second = hosts = [Host(name, folder) for name in ADDRESSES]
    with ExitStack() as stack:
        for host in hosts:
            subprocess.run(["ip", "netns", "add", host.namespace], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.namespace])
        first.ip("link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", second.namespace)
        for host in hosts:
            host.ip("address", "add", f"{ADDRESSES[host.name]}/24", "dev", "cable")
            host.ip("link", "set", "cable", "up")
            host.ip("link", "set", "lo", "up")
        stack.callback(first.ask, "db", "stop")
        first.ask("db", "start", f"--listen={ADDRESSES[first.name]}")
        second.environment["HPSEARCH_STORAGE"] = (
            (first.folder / "hpsearch-work/postgres/url").read_text().strip()
        )
        yield hosts


def measure(trials: int, seconds: float) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        Path(name).chmod(0o755)  # for PostgreSQL's user
        first, second = hosts = stack.enter_context(two_hosts(Path(name)))
        (first.folder / "study.toml").write_text(STUDY.format(trials=trials, lease=45, pruner="none"))
        for host in hosts:
            (host.folder / "task.py").write_text(TASK)
        workers = [stack.enter_context(first.working("run", "study.toml"))]
        first.wait_to_say("Study chaos", workers[0])
        workers.append(stack.enter_context(second.working("worker", "--set", "task=task.py:Line")))
        second.wait_to_say("complete", workers[1])
        time.sleep(1)  # into its next trial
        # The second host's own link stays up, so that its packets vanish as in a real partition.
        first.ip("route", "add", "blackhole", ADDRESSES[second.name])
        time.sleep(seconds)
        first.ip("route", "delete", "blackhole", ADDRESSES[second.name])
        before = len(second.log.read_text())
        failures = sum(bool(worker.wait()) for worker in workers)
        found, logs = (
            json.loads(first.ask("trials", "--format=json")),
            [host.log.read_text() for host in hosts],
        )
    told = Counter(re.findall(r"^Trial (\d+) complete", "".join(logs), re.MULTILINE))
    whole = [
        one for one in found if len(one["intermediate_values"]) == EPOCHS and one["optimizer_steps"] == STEPS
    ]
    return {
        "trials": len(found),
        "complete, with all their steps": sum(one["outcome"] == "complete" for one in whole),
        "distinct parameters": len({str(one["params"]) for one in found}),
        "adopted by the first host": logs[0].count("Taking up trial"),
        "completed by the second host afterwards": logs[1][before:].count(" complete:"),
        "told twice": sum(times > 1 for times in told.values()),
        "workers that failed": failures,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seconds", type=float, default=60, help="of the partition")
    options = parser.parse_args()
    findings = measure(**vars(options))
    print(aligned([[key, str(value)] for key, value in findings.items()]))
    counts = [findings[key] for key in ("trials", "complete, with all their steps", "distinct parameters")]
    sys.exit(
        counts != [options.trials] * 3 or any(findings[key] for key in ("told twice", "workers that failed"))
    )


if __name__ == "__main__":
    main()
