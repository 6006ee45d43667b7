"""This module derives independent seeds from one."""

import hashlib


def derive(*parts: int | str) -> int:
    """Return a 32-bit seed that depends on `parts` alone, in any process and on any host."""
    return int.from_bytes(hashlib.blake2s(repr(parts).encode(), digest_size=4).digest())
