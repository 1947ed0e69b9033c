# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The matrices of the burn-in, and their exact product.

They hold whole numbers so small that every sum is exact in single precision, in any order. Their rows repeat, so the
CPU need work out only a small table to know every element. The periods are primes, which no tile lines up with.
"""

from __future__ import annotations

import operator
import random
import struct

ROWS, COLUMNS = 31, 29
LARGEST = 31
_PRECISION = {"e": 11, "f": 24}


def size_for(processors: int) -> int:
    """Large enough to fill the GPU, and small enough that a launch takes some tens of milliseconds."""
    return next(size for least, size in ((100, 8192), (16, 4096), (4, 2048), (0, 256)) if processors >= least)


class Problem:
    """`code` is the operands' `struct` format: e (half precision) or f (single)."""

    def __init__(self, size: int, code: str) -> None:
        generator, values = random.Random(size), range(-LARGEST, LARGEST + 1)
        self.size, self._code = size, code
        self._operands = [[generator.choices(values, k=size) for _row in range(period)] for period in (ROWS, COLUMNS)]
        # Small numbers leave the low bits of a multiplier idle. So a few rows hold one number of full width, which
        # the other operand meets with 1 or -1.
        for side, rows in enumerate(self._operands):
            for row in rows:
                row[1 - side] = generator.choice((1, -1))
            for number, bits in enumerate((0xFFFFFF, 0xAAAAAA, 0xD55555)):
                rows[number * 9] = [0] * size
                rows[number * 9][side] = bits >> (24 - _PRECISION[code])
        left, right = self._operands
        self._table = [[sum(map(operator.mul, row, column)) for column in right] for row in left]

    def operands(self) -> list[bytes]:
        """The left matrix, and the transpose of the right."""
        packed = [[struct.pack(f"{self.size}{self._code}", *row) for row in rows] for rows in self._operands]
        return [b"".join(rows[number % len(rows)] for number in range(self.size)) for rows in packed]

    def answers(self) -> bytes:
        return struct.pack(f"{ROWS * COLUMNS}f", *(answer for row in self._table for answer in row))

    def first_rows(self) -> list[int]:
        """One whole period of the product."""
        return [row[column % COLUMNS] for row in self._table for column in range(self.size)]
