from collections import Counter

import numpy as np
import pytest

from hpsearch.data import Alphabet


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ACGTN", "dna"),
        ("ACGUU", "rna"),
        ("GATCRYWSMKHBVDNGATC", "dna"),
        ("MKVHSDWRA", "protein"),
        ("PEPTIDE", "protein"),
    ],
)
def test_detection(text: str, name: str) -> None:
    assert Alphabet.detect(Counter(text)).name == name


def test_ambiguous_codes_spread_over_their_letters() -> None:
    dna = Alphabet.named("dna")
    assert dna.encoding[dna.encode("uRN")].tolist() == [[0, 0, 0, 1], [0.5, 0, 0.5, 0], [0.25] * 4]
    protein = Alphabet.named("protein")
    assert np.allclose(protein.encoding[1:].sum(1), 1) and protein.complement is None
    assert not dna.encoding[0].any() and not protein.encoding[0].any()


def test_the_complement_mirrors_the_encoding() -> None:
    dna = Alphabet.named("dna")
    assert dna.complement is not None
    assert np.array_equal(dna.encoding[dna.complement], dna.encoding[:, ::-1])
