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
    key = f"{mix(mix(seed) + step):032b}"
    word = (mix(stream) + GOLDEN * place) % MODULUS
    digits = f"{word:032b}"
    for turn in (int(digits[start : start + 5], 2) for start in (0, 5, 10)):
        word ^= int(key[turn:] + key[:turn], 2)
    return word >> (32 - bits)
