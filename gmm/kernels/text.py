"""Loops over cells of text, each a span of one buffer.

They convert the ordinary cells, and leave the rest to `gmm.data.cells`, which defines what cells
mean. They pass a pointer around, since Numba counts references to an array at every call.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.extending import intrinsic

from gmm.arrays import Array, Floats, Integers
from gmm.kernels.jit import entry, floats, inlined, inner, integers

BYTES = types.Array(types.uint8, 1, "C", readonly=True)
_CELLS = BYTES, integers(), integers()  # the text, and where each cell starts and ends
Pointer = Any
UNREAD = np.inf  # stands for a cell that is not a plain number

_MAX_EXPONENT = 270  # beyond it, the low half of a product may underflow
_POWERS = [Fraction(10) ** q for q in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
_HIGH = np.array([float(power) for power in _POWERS])
_LOW = np.array([float(power - Fraction(float(power))) for power in _POWERS])
_TENS = 10 ** np.arange(9)
_ROOM = 9 * 10**18 // _TENS  # below _ROOM[n], an int64 can take n more digits
_ZERO, _COLON, _POINT, _COMMA, _MINUS, _PLUS, _SPACE, _E, _T = b"0:.,-+ eT"
_EVERY_BYTE = np.uint64(0x0101010101010101)


@intrinsic  # type: ignore[untyped-decorator]
def pointer(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(types.uint8)(array), generate


@intrinsic  # type: ignore[untyped-decorator]
def _word(context: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `at` on. The caller checks that they exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.gep(arguments[0], [arguments[1]])
        return builder.load(builder.bitcast(place, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(context: Any, word: Any) -> Any:
    zero_is_poison = ir.IntType(1)(False)  # eight digits leave 0, which must give 64
    return word(word), lambda context, builder, signature, words: builder.cttz(
        *words, zero_is_poison
    )


@inner
def byte(data: Pointer, at: int, end: int) -> int:
    """-1 from `end` on, so that no loop can leave the buffer."""
    return np.int64(data[at]) if at < end else -1  # type: ignore[return-value]


@inner
def _is_digit(data: Pointer, at: int, end: int) -> bool:
    return bool(uint64(byte(data, at, end) - _ZERO) < uint64(10))


@inlined
def _digits(data: Pointer, at: int, end: int, value: int) -> tuple[int, int, int]:
    """Append the digits from `at` on to `value`. Also gives their end, and how many did not fit."""
    dropped = 0
    while _is_digit(data, at, end):
        if value < _ROOM[1]:
            value = value * 10 + (data[at] - _ZERO)
        else:
            dropped += 1
        at += 1
    return at, value, dropped


@inlined
def _many_digits(data: Pointer, at: int, end: int, value: int) -> tuple[int, int, int]:
    """As `_digits`, up to eight at a time, and without a branch on their number."""
    while at + 8 <= end and _is_digit(data, at, end):
        word = _word(data, at) - _EVERY_BYTE * uint64(_ZERO)
        others = (word | word + _EVERY_BYTE * uint64(0x76)) & _EVERY_BYTE * uint64(0x80)
        count = _trailing_zeros(others) >> uint64(3)
        if value >= _ROOM[count]:
            break
        word <<= uint64(64) - uint64(8) * count
        # Join neighbours: digits to pairs, to fours, to all eight.
        word = word * uint64(10 << 8 | 1) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
        word = word * uint64(100 << 16 | 1) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
        word = word * uint64(10_000 << 32 | 1) >> uint64(32)
        value, at = value * _TENS[count] + int64(word), at + int64(count)
    return _digits(data, at, end, value)


@inlined
def _scaled(digits: int, exponent: int, sign: float) -> float:
    """The float nearest to digits × 10^exponent, worked out in twice a float's precision.

    `UNREAD` if that lies so near the middle of two floats that the error could decide.
    """
    if abs(exponent) > _MAX_EXPONENT:
        return UNREAD
    high = float(digits)
    low, at = float(digits - int(high)), uint64(exponent + _MAX_EXPONENT)
    product = high * _HIGH[at]
    rest = _fma(low, _HIGH[at], _fma(high, _LOW[at], _fma(high, _HIGH[at], -product)))
    error = product * (2e-18 if digits >= _ROOM[1] else 1e-28)  # digits may have been dropped
    value: float = product + (rest + error)
    return sign * value if value == product + (rest - error) else UNREAD


@inlined
def number(data: Pointer, start: int, end: int, mark: int) -> tuple[float, int]:
    """The number in JSON's syntax that begins at `start`, and where it ends."""
    negative = byte(data, start, end) == _MINUS
    first = start + negative
    at, digits, exponent = _digits(data, first, end, 0)
    if at == first or (at > first + 1 and data[first] == _ZERO):
        return UNREAD, start
    if byte(data, at, end) == mark:
        first = at + 1
        at, digits, dropped = _many_digits(data, first, end, digits)
        if at == first:
            return UNREAD, start
        exponent -= at - first - dropped
    if byte(data, at, end) | 32 == _E:
        sign = byte(data, at + 1, end)
        first = at + 1 + (sign in (_MINUS, _PLUS))
        at, power, _ = _digits(data, first, end, 0)
        if not 0 < at - first < 5:
            return UNREAD, start
        exponent += -power if sign == _MINUS else power
    return _scaled(digits, exponent, 1.0 - 2.0 * negative), at


@entry(*_CELLS, types.int64, floats(1))
def read_numbers(text: Array, starts: Integers, ends: Integers, mark: int, out: Floats) -> None:
    data = pointer(text)
    for row in range(len(starts)):
        value, at = number(data, starts[row], ends[row], mark)
        out[row] = np.nan if starts[row] == ends[row] else value if at == ends[row] else UNREAD


@inner
def same(data: Pointer, first: int, second: int, size: int) -> bool:
    """Whether two spans of `size` bytes are equal. Both lie inside `data`."""
    at = 0
    while at + 8 <= size and _word(data, first + at) == _word(data, second + at):
        at += 8
    while at < size and data[first + at] == data[second + at]:
        at += 1
    return at == size


@inner
def _hash(data: Pointer, at: int, end: int, seed: int) -> Any:
    state = uint64(seed)
    while at < end:
        step = 8 if at + 8 <= end else 1
        state ^= _word(data, at) if step == 8 else uint64(data[at])
        state *= uint64(0x9E3779B97F4A7C15)
        state ^= state >> uint64(29)
        at += step
    return state * uint64(0x9E3779B97F4A7C15) >> uint64(32)


@entry(*_CELLS, types.int64, types.Array(types.uint32, 1, "C"), integers(), integers())
def factorize(
    text: Array,
    starts: Integers,
    ends: Integers,
    seed: int,
    slots: Array,
    firsts: Integers,
    codes: Integers,
) -> int:
    """Number the distinct cells as they appear, note each one's first row, and count them.

    `slots` is a hash table of zeros, whose size is a power of two above the number of cells.
    """
    data = pointer(text)
    count, mask = 0, len(slots) - 1
    for row in range(len(starts)):
        start, size = starts[row], ends[row] - starts[row]
        slot = np.int64(_hash(data, start, start + size, seed)) & mask
        while slots[slot]:
            other = firsts[slots[slot] - 1]
            if ends[other] - starts[other] == size and same(data, start, starts[other], size):
                break
            slot = (slot + 1) & mask
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count


@inner
def _sixtieths(data: Pointer, at: int, end: int) -> int:
    """The minutes or seconds after a colon at `at`, or -1."""
    tens, ones = byte(data, at + 1, end) - _ZERO, byte(data, at + 2, end) - _ZERO
    fits = byte(data, at, end) == _COLON and 0 <= tens <= 5 and 0 <= ones <= 9
    return 10 * tens + ones if fits else -1


@inner
def _floor_clock(data: Pointer, colon: int, end: int) -> float:
    """Put a clock back to its quarter hour in place, and give the seconds that it lost."""
    minutes, seconds = _sixtieths(data, colon, end), _sixtieths(data, colon + 3, end)
    if minutes < 0:
        return 0.0
    quarter = minutes // 15 * 15
    data[colon + 1], data[colon + 2] = _ZERO + quarter // 10, _ZERO + quarter % 10
    if seconds < 0:
        return 60.0 * (minutes - quarter)
    data[colon + 4] = data[colon + 5] = _ZERO
    at, micros, unit = colon + 7, 0, 100_000
    fraction = byte(data, colon + 6, end) in (_POINT, _COMMA)
    while fraction and _is_digit(data, at, end):
        micros += (byte(data, at, end) - _ZERO) * unit
        data[at] = _ZERO
        at, unit = at + 1, unit // 10
    return 60.0 * (minutes - quarter) + seconds + micros / 1e6


@entry(*_CELLS, types.Array(types.uint8, 1, "C"), floats(1))
def floor_times(text: Array, starts: Integers, ends: Integers, copy: Array, rest: Floats) -> None:
    """Copy the cells end to end, each clock put back to its quarter hour by `rest` seconds."""
    data, out, end = pointer(text), pointer(copy), 0
    for row in range(len(starts)):
        start = at = end
        for source in range(starts[row], ends[row]):
            out[end] = data[source]
            end += 1
        while at < end and out[at] != _COLON:
            at += 1
        after_hour = at - start > 3 and (out[at - 2] == _SPACE or out[at - 3] in (_SPACE, _T))
        rest[row] = _floor_clock(out, at, end) if after_hour else 0.0
