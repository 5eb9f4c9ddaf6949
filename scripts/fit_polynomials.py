"""Fits the polynomials of Braid's vector math and writes csrc/codegen/math/coefficients.h.

Each is the weighted minimax fit found by Remez's exchange on a grid. Run it with no arguments
after changing a degree or an interval; `codegen_test` then measures the functions' real errors.
"""

from __future__ import annotations

import itertools
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp

mp.mp.dps = 60

Real = Any  # mpmath has no type annotations
Function = Callable[[Real], Real]

HEADER = Path(__file__).parents[1] / "csrc/codegen/math/coefficients.h"
GRID_POINTS = 600
MAX_EXCHANGES = 30


@dataclass(frozen=True)
class Fit:
    """A polynomial P that keeps `weight * (P - target)` small between `low` and `high`."""

    name: str
    meaning: str
    target: Function
    weight: Function
    low: Real
    high: Real
    float32_terms: int = 0
    float64_terms: int = 0


def odd_series(name: str, function: Function, limit: Real, **terms: int) -> Fit:
    """Fits what `function` adds to x, for the least relative error."""
    return Fit(
        f"k{name.title()}",
        f"{name}(x) = x + x^3 P(x^2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        limit**2,
        **terms,
    )


def scaled_erfc(u: Real) -> Real:
    x = 4 * (1 + u) / (1 - u)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


HALF_LN2 = mp.log(2) / 2 * 1.001  # the slack covers rounding in the argument reduction
QUARTER_PI = mp.pi / 4 * 1.005
TAIL_FLOOR = 1e-7  # weighs the far tail enough for it to round to zero

FITS = [
    Fit(
        "kExp",
        "exp(x) = 1 + x P(x)",
        lambda x: mp.expm1(x) / x,
        lambda x: abs(x) / mp.exp(x) + 1e-2,
        -HALF_LN2,
        HALF_LN2,
        float32_terms=5,
        float64_terms=11,
    ),
    Fit(
        "kExp2",
        "2^x = 1 + x P(x)",
        lambda x: (2**x - 1) / x,
        lambda x: abs(x) / 2**x + 1e-2,
        -0.5,
        0.5,
        float32_terms=6,
        float64_terms=11,
    ),
    Fit(
        "kExpm1",
        "expm1(x) = x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: abs(x * x / mp.expm1(x)) + 1e-2,
        -HALF_LN2,
        HALF_LN2,
        float32_terms=5,
        float64_terms=11,
    ),
    Fit(
        "kCoth",
        "x coth(x) = 1 + x^2 P(x^2)",
        lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        0,
        (HALF_LN2 / 2) ** 2,
        float32_terms=2,
        float64_terms=5,
    ),
    Fit(
        "kLog",
        "log((1 + x) / (1 - x)) = 2 x + x^3 P(x^2)",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
        lambda z: z / 2,
        0,
        (3 - 2 * mp.sqrt(2)) ** 2,
        float32_terms=3,
        float64_terms=7,
    ),
    odd_series("sin", mp.sin, QUARTER_PI, float32_terms=3, float64_terms=6),
    Fit(
        "kCos",
        "cos(x) = 1 + x^2 P(x^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        0,
        QUARTER_PI**2,
        float32_terms=3,
        float64_terms=7,
    ),
    odd_series("sinh", mp.sinh, mp.mpf(1), float32_terms=3, float64_terms=7),
    odd_series("asin", mp.asin, mp.mpf(0.5), float32_terms=5, float64_terms=12),
    odd_series("atan", mp.atan, mp.mpf(1), float32_terms=8, float64_terms=20),
    Fit(
        "kErfRoot",
        "erfc(x) = (1 - x P(x) / 4)^4",
        lambda x: 4 * (1 - mp.root(mp.erfc(x), 4)) / x,
        lambda x: x * (mp.erfc(x) + TAIL_FLOOR) ** 0.75 / mp.erf(x),
        0,
        4,
        float32_terms=10,
    ),
    Fit(
        "kNormalTailRoot",
        "normal_cdf(-x) = (1 + x P(x))^4 / 2",
        lambda x: (mp.root(2 * mp.ncdf(-x), 4) - 1) / x,
        lambda x: 2 * x * (2 * mp.ncdf(-x) + TAIL_FLOOR) ** 0.75,
        0,
        5.75,
        float32_terms=9,
    ),
    Fit(
        "kErf",
        "erf(x) = x + x P(x^2)",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0,
        1,
        float64_terms=12,
    ),
    Fit(
        "kErfc",
        "erfc(x) = exp(-x^2) P((x - 4) / (x + 4)) / (1 + 2 x)",
        scaled_erfc,
        lambda u: 1 / scaled_erfc(u),
        -1,
        0.75,
        float64_terms=23,
    ),
]


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The places of the `count` largest errors that alternate in sign."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(fit: Fit, terms: int) -> tuple[list[Real], Real]:
    """The coefficients, lowest power first, and the greatest weighted error."""
    middle, radius = (fit.low + fit.high) / mp.mpf(2), (fit.high - fit.low) / mp.mpf(2)
    grid = [middle - radius * mp.cospi((i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    targets = [fit.target(x) for x in grid]
    weights = [fit.weight(x) for x in grid]

    peaks = [(2 * k + 1) * GRID_POINTS // (2 * terms + 2) for k in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(peaks)
        ]
        *coefficients, _ = mp.lu_solve(mp.matrix(rows), [targets[i] for i in peaks])
        errors = [
            weight * (mp.polyval(coefficients[::-1], x) - target)
            for x, target, weight in zip(grid, targets, weights, strict=True)
        ]
        previous, peaks = peaks, alternating_peaks(errors, terms + 1)
        if peaks == previous:
            break
    return coefficients, max(map(abs, errors))


def literal(value: Real, bits: int) -> str:
    if bits == 64:
        return repr(float(value))
    return f"{struct.unpack('f', struct.pack('f', float(value)))[0]:.9g}"


def declaration(fit: Fit) -> str:
    fields, errors = [], []
    for bits, terms in ((32, fit.float32_terms), (64, fit.float64_terms)):
        if terms:
            coefficients, error = remez(fit, terms)
            fields.append(f".float{bits} = {{{', '.join(literal(c, bits) for c in coefficients)}}}")
            errors.append(f"{float(error):.1e}")
    return (
        f"/// {fit.meaning}, within {' and '.join(errors)}.\n"
        f"inline constexpr Polynomial {fit.name} = {{{', '.join(fields)}}};\n"
    )


def pieces_of_two_over_pi(chunks: int = 7, width: int = 29) -> str:
    rest, parts = 2 / mp.pi, []
    for k in range(1, chunks + 1):
        parts.append(mp.floor(rest * 2 ** (width * k)) / 2 ** (width * k))
        rest -= parts[-1]
    return (
        f"/// 2 / pi in pieces of {width} bits: times a float32, each is exact in float64.\n"
        "inline constexpr std::array kTwoOverPi = "
        f"{{{', '.join(literal(p, 64) for p in parts)}}};\n"
    )


def main() -> None:
    sections = [
        "// Written by scripts/fit_polynomials.py. "
        "Errors are those of the fits, before rounding.\n",
        '#pragma once\n\n#include <array>\n\n#include "codegen/math/pack.h"\n',
        "namespace braid::codegen::math {\n",
        *map(declaration, FITS),
        pieces_of_two_over_pi(),
        "}  // namespace braid::codegen::math\n",
    ]
    HEADER.write_text("\n".join(sections))
    subprocess.run(["clang-format-19", "-i", HEADER], check=True)


if __name__ == "__main__":
    main()
