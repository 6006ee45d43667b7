"""An alphabet says what the stored codes mean.

A code is the same in every alphabet (0 is padding, A to Z are 1 to 26, the stop sign is 27), so a file can
be stored before its alphabet is known.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hpsearch.errors import InputError, nearest

SYMBOLS = " ABCDEFGHIJKLMNOPQRSTUVWXYZ*"
COMMON_BASES = "ACGTUN"

_AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
_AMBIGUOUS_AMINO_ACIDS = {"B": "DN", "Z": "EQ", "J": "IL", "U": "C", "O": "K"}
_AMBIGUOUS_BASES = {
    **{"U": "T", "R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"},
    **{"B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT", "X": "ACGT"},
}
_COMPLEMENTS = str.maketrans("ACGTURYKMBVDH", "TGCAAYRMKVBHD")
_TO_TEXT = SYMBOLS.encode().ljust(256)


@dataclass(frozen=True)
class Alphabet:
    name: str
    letters: str
    encoding: NDArray[np.float32] = field(compare=False, repr=False)
    """It holds each letter's share in a code, as [code, letter]. The row of padding is all zero."""
    complement: NDArray[np.uint8] | None = field(compare=False, repr=False)

    @staticmethod
    def named(name: str) -> "Alphabet":
        if name not in _ALPHABETS:
            raise InputError(f"unknown alphabet {name!r}: {nearest(name, _ALPHABETS)}")
        return _ALPHABETS[name]

    @staticmethod
    def detect(counts: Mapping[str, int]) -> "Alphabet":
        # These letters are a quarter of a typical protein, so DNA with a misprint still counts as DNA.
        share = sum(counts.get(base, 0) for base in COMMON_BASES) / max(1, sum(counts.values()))
        only_bases = all(symbol in _ALPHABETS["dna"] for symbol in counts)
        if share < (0.4 if only_bases else 0.75):
            return _ALPHABETS["protein"]
        return _ALPHABETS["rna" if counts.get("U", 0) > counts.get("T", 0) else "dna"]

    def __contains__(self, symbol: str) -> bool:
        return symbol in SYMBOLS and bool(self.encoding[SYMBOLS.index(symbol)].any())

    def encode(self, sequence: str) -> NDArray[np.uint8]:
        symbols = sequence.upper()
        if foreign := sorted(symbol for symbol in set(symbols) if symbol not in self):
            raise InputError(f"{foreign[0]!r} is not in the {self.name} alphabet")
        return np.array([SYMBOLS.index(symbol) for symbol in symbols], np.uint8)

    @staticmethod
    def decode(codes: NDArray[np.uint8]) -> str:
        return codes.tobytes().translate(_TO_TEXT).decode().rstrip()


def _encoding(letters: str, ambiguous: Mapping[str, str]) -> NDArray[np.float32]:
    table = np.zeros((len(SYMBOLS), len(letters)), np.float32)
    for symbol, meanings in {**{letter: letter for letter in letters}, **ambiguous}.items():
        table[SYMBOLS.index(symbol), [letters.index(letter) for letter in meanings]] = 1 / len(meanings)
    return table


def _nucleotides(name: str, letters: str) -> Alphabet:
    complement = np.array([SYMBOLS.index(symbol) for symbol in SYMBOLS.translate(_COMPLEMENTS)], np.uint8)
    return Alphabet(name, letters, _encoding("ACGT", _AMBIGUOUS_BASES), complement)


def _protein() -> Alphabet:
    ambiguous = {**_AMBIGUOUS_AMINO_ACIDS, "X": _AMINO_ACIDS, "*": _AMINO_ACIDS}
    return Alphabet("protein", _AMINO_ACIDS, _encoding(_AMINO_ACIDS, ambiguous), None)


_ALPHABETS = {"dna": _nucleotides("dna", "ACGT"), "rna": _nucleotides("rna", "ACGU"), "protein": _protein()}
