"""PROGRAM-11: random bits."""

GOLDEN = 0x9E3779B9
MODULUS = 2**32


def mix(v: int) -> int:
    v %= MODULUS
    for _ in range(2):
        v = (v + (v << 10)) % MODULUS
        v ^= v >> 6
        v = (v + (v << 3)) % MODULUS
        v ^= v >> 11
        v = (v + (v << 15)) % MODULUS
    return v


def random_bits(seed: int, stream: int, step: int, place: int, bits: int) -> int:
    return mix(mix(mix(seed + GOLDEN * stream) + step) + GOLDEN * place) >> (32 - bits)
