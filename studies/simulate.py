"""Writes the simulated data of the example studies: python studies/simulate.py"""

import csv
import json
import random
from pathlib import Path

TOPICS = {
    "cooking": "garlic oven flour recipe butter simmer onion bake",
    "space": "orbit rocket planet telescope comet galaxy launch moon",
    "sport": "goal coach league referee stadium match season score",
}
FILLER = "the a of and then with after near every other some that we they saw had about new old"


def text(rng: random.Random, topic: str, words: int) -> str:
    return " ".join(
        rng.choice((TOPICS[topic] if rng.random() < 0.4 else FILLER).split()) for _ in range(words)
    )


def write_sentences(path: Path, rng: random.Random) -> None:
    topics = [rng.choice(list(TOPICS)) for _ in range(120)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("text", "label"), *((text(rng, t, rng.randint(8, 60)), t) for t in topics)]
        )


def write_pairs(path: Path, rng: random.Random) -> None:
    """One JSON array of [4,000 inputs, 50 labels]. A label is the common token of its 80 inputs."""
    with path.open("w") as file:
        for index in range(40):
            labels = [rng.randrange(20) for _ in range(50)]
            inputs = [
                label if rng.random() < 0.5 else rng.randrange(1000) for label in labels for _ in range(80)
            ]
            file.write(("," if index else "[") + json.dumps([inputs, labels]))
        file.write("]")


def write_documents(folder: Path, rng: random.Random) -> None:
    folder.mkdir(exist_ok=True)
    for index, topic in enumerate(list(TOPICS) * 2):
        (folder / f"{index}.txt").write_text(text(rng, topic, 6000))


if __name__ == "__main__":
    here = Path(__file__).parent
    (here / "simulated").mkdir(exist_ok=True)
    write_sentences(here / "simulated/sentences.csv", random.Random(0))
    write_pairs(here / "simulated/pairs.json", random.Random(0))
    write_documents(here / "simulated/documents", random.Random(0))
    print(f"Wrote simulated data to {here / 'simulated'}")
