"""Google's FarmHash Fingerprint64, by which TensorFlow puts a category in its bucket.

No package is used: both that offer it install a module `farmhash`, each with its own functions. TFX
needs the one that has no wheels for most platforms, and installing the other would overwrite it.

Sums and products are cut to 64 bits only where their high bits could matter.
"""

_BITS = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_BLOCK = 64


def fingerprint64(data: bytes) -> int:
    if len(data) <= 16:
        return _of_short(data)
    return _of_medium(data) if len(data) <= _BLOCK else _of_long(data)


def _of_short(data: bytes) -> int:
    size, factor = len(data), _K2 + 2 * len(data)
    if size >= 8:
        first, last = _word(data, 0) + _K2, _word(data, size - 8)
        low, high = _rotated(last, 37) * factor + first, (_rotated(first, 25) + last) * factor
        return _joined(low, high, factor)
    if size >= 4:
        return _joined(size + 8 * _word(data[:4], 0), _word(data, size - 4), factor)
    if not size:
        return _K2
    first, last = data[0] + 256 * data[size // 2], size + 4 * data[-1]
    return _folded(first * _K2 ^ last * _K0) * _K2 & _BITS


def _of_medium(data: bytes) -> int:
    size, factor = len(data), _K2 + 2 * len(data)

    def mixed(a: int, b: int, c: int, d: int, offset: int) -> tuple[int, int]:
        low = _rotated(a + b, 43) + _rotated(c, 30) + d
        return low, _joined(low, a + _rotated(b + offset, 18) + c, factor)

    first = _word(data, 0) * (_K1 if size <= 32 else _K2)
    ends = _word(data, size - 8) * factor, _word(data, size - 16) * _K2
    low, found = mixed(first, _word(data, 8), *ends, _K2)
    if size <= 32:
        return found
    ends = (low + _word(data, size - 32)) * factor, (found + _word(data, size - 24)) * factor
    return mixed(_word(data, 16) * factor, _word(data, 24), *ends, first)[1]


def _of_long(data: bytes) -> int:
    x, y = 81 * _K2 + _word(data, 0), 81 * _K1 + 113
    z, v0, v1, w0, w1 = _folded(y * _K2 + 113) * _K2, 0, 0, 0, 0
    factor, weight = _K1, 1
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        if start + _BLOCK >= len(data):
            factor, weight = _K1 + 2 * (z & 255), 9
            w0 += len(block) - 1
            v0 += w0
            w0 += v0
            block = data[-_BLOCK:]
        x = _rotated(x + y + v0 + _word(block, 8), 37) * factor ^ w1 * weight
        y = _rotated(y + v1 + _word(block, 48), 42) * factor + v0 * weight + _word(block, 40)
        z = _rotated(z + w0, 33) * factor
        v0, v1 = _of_half(block, v1 * factor, x + w0)
        w0, w1 = _of_half(block[32:], z + w1, y + _word(block, 16))
        x, z = z, x
    low = _joined(v0, w0, factor) + _folded(y) * _K0 + z
    return _joined(low, _joined(v1, w1, factor) + x, factor)


def _of_half(block: bytes, first_seed: int, second_seed: int) -> tuple[int, int]:
    start, last = first_seed + _word(block, 0), _word(block, 24)
    total = start + _word(block, 8) + _word(block, 16)
    second = _rotated(second_seed + start + last, 21) + _rotated(total, 44) + start
    return (total + last) & _BITS, second & _BITS


def _word(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 8], "little")


def _rotated(word: int, places: int) -> int:
    word &= _BITS
    return (word >> places | word << (64 - places)) & _BITS


def _folded(word: int) -> int:
    word &= _BITS
    return word ^ word >> 47


def _joined(low: int, high: int, factor: int) -> int:
    return _folded((high ^ _folded((low ^ high) * factor)) * factor) * factor & _BITS
