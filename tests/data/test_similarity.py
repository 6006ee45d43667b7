"""Similar records stay in one split, and those that a given split leaves on both sides are counted."""

import random
from itertools import chain

import pytest

from hpsearch.data_options import DataOptions
from tests.data.samples import pairs_of, reverse_complement

DNA, PROTEIN = "ACGT", "ACDEFGHIKLMNPQRSTVWY"


def drawn(rng, length, letters=DNA):
    return "".join(rng.choices(letters, k=length))


def mutated(rng, sequence, rate, letters=DNA, indels=0):
    found = [rng.choice(letters) if rng.random() < rate else letter for letter in sequence]
    for _ in range(indels):
        found[rng.randrange(len(found))] = rng.choice(["", drawn(rng, 3, letters)])
    return "".join(found)


def windows(rng, size=101, stride=50):
    locus = drawn(rng, size + 4 * stride)
    return [locus[start : start + size] for start in range(0, 5 * stride, stride)]


def mutants(rng, length=150, rate=0.04, letters=DNA, indels=0):
    parent = drawn(rng, length, letters)
    return [mutated(rng, parent, rate, letters, indels) for _ in range(5)]


FAMILIES = {
    "windows that overlap by half": windows,
    "on both strands": lambda rng: [
        rng.choice([one, reverse_complement(one)]) for one in windows(rng, 80, 20)
    ],
    "mutants": mutants,
    "with gaps": lambda rng: mutants(rng, indels=2),
    "in RNA and DNA": lambda rng: [one.replace("T", rng.choice("TU")) for one in mutants(rng)],
    "proteins": lambda rng: mutants(rng, 120, 0.06, PROTEIN),
    "between adapters": lambda rng: [
        f"{'ACGGTCA' * 9}{one}{'TTGACCA' * 9}" for one in mutants(rng, 60, 0.02)
    ],
    "padded with N": lambda rng: [one.ljust(300, "N") for one in mutants(rng, rng.randint(80, 300), 0.02)],
    "longer than a block": lambda rng: mutants(rng, 40_000, 0.02)[:2],
}


def families(make, count=40):
    rng = random.Random(0)
    return [[(one, "ab"[index % 2]) for one in make(rng)] for index in range(count)]


def split_families(data, made):
    """How many lie in more than one split."""
    splits = iter(data.assignment.tolist())
    return sum(len({next(splits) for _ in family}) > 1 for family in made)


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_family_stays_in_one_split(desk, kind):
    records = list(chain(*(made := families(FAMILIES[kind]))))
    data, apart = desk.load(records), desk.load(records, similarity="off")
    assert split_families(data, made) <= 1 and split_families(apart, made) > 10
    assert [round(10 * len(split) / len(records)) for split in data.splits().values()] == [7, 2, 1]
    assert data.near == {"validation": 0, "test": 0} and apart.near["validation"] > 0.5


def test_unrelated_records_are_split_as_they_are_without_it(desk):
    for letters, length in (DNA, 20), (DNA, 200), ("AAAATTTTCG", 200), (PROTEIN, 9), (PROTEIN, 3):
        rng = random.Random(0)
        records = [(drawn(rng, length, letters), "ab"[index % 2]) for index in range(600)]
        off = desk.load(records, similarity="off")
        assert desk.load(records).fingerprint == off.fingerprint
        assert length < 9 or off.near == {"validation": 0, "test": 0}


def test_the_order_of_the_records_makes_no_difference(desk):
    records = [record for family in families(lambda rng: mutants(rng, rate=0.12)) for record in family]
    assert set(pairs_of(desk.load(records), "test")) == set(pairs_of(desk.load(records[::-1]), "test"))


def test_padding_links_no_records(desk):
    rng = random.Random(0)
    made = [drawn(rng, rng.choice([0, 1, 30, 100, 200])) + "N" * rng.randint(20, 200) for _ in range(600)]
    records = [(one, "ab"[index % 2]) for index, one in enumerate(made)]
    assert desk.load(records).fingerprint == desk.load(records, similarity="off").fingerprint


def test_reversed_decoys_do_not_hide_a_family(desk):
    real = families(lambda rng: mutants(rng, 60, 0.03, PROTEIN)[:2])
    made = real + [[(one[::-1], label) for one, label in family] for family in real]
    assert split_families(desk.load(list(chain(*made))), made) == 0


def test_a_share_says_how_alike_they_must_be(desk):
    records = list(chain(*(made := families(mutants))))
    assert split_families(desk.load(records, similarity=0.85), made) <= 1
    assert split_families(desk.load(records, similarity=0.995), made) > 10
    with pytest.raises(ValueError, match='"auto", "off", or a share above 0'):
        DataOptions(train="a", similarity=80)


@pytest.mark.parametrize("proteins", [1, 2])
def test_a_scan_is_split_singly_and_says_what_its_score_means(desk, proteins):
    rng = random.Random(0)
    parents = [drawn(rng, 80, PROTEIN) for _ in range(proteins)]
    records = [(mutated(rng, rng.choice(parents), 0.04, PROTEIN), rng.choice("ab")) for _ in range(300)]
    data = desk.load(records)
    assert data.fingerprint == desk.load(records, similarity="off").fingerprint
    assert data.near["test"] > 0.95 and "further variants of these sequences" in " ".join(data.warnings)


def test_a_given_split_is_kept_and_its_neighbours_are_counted(desk):
    made = families(mutants)
    train = [record for family in made[:30] for record in family[1:]]
    test = [family[0] for family in made[20:]]
    data = desk.load(train, test=test)
    in_training = {sequence for sequence, _ in pairs_of(data, "train")}
    expected = sum(family[1][0] in in_training for family in made[20:]) / 20
    assert pairs_of(data, "test") == test and data.near == {"validation": 0, "test": expected} and expected


def test_groups_and_likeness_chain_together(desk):
    made = families(windows)
    rows = [f"{one},{label},{index // 4}" for index, family in enumerate(made) for one, label in family[:1]]
    rows += [f"{one},{label},own{one}" for family in made for one, label in family[1:]]
    data = desk.load("\n".join(["sequence,label,patient", *rows]), group_column="patient")
    of_first = data.assignment[:40].reshape(10, 4)
    assert (of_first == of_first[:, :1]).all() and len(set(of_first[:, 0])) > 1
    assert (data.assignment[40:].reshape(40, 4) == data.assignment[:40, None]).mean() > 0.97
