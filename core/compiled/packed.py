"""Compiled algebra on a covariance P of an M x N array, packed into real numbers.

A Hermitian matrix H is packed as Re H + Im H, which loses nothing. P is packed along both of its
axes into S, (M, M, N, N). Then for x = w (x) v, the forms x^H P x in w and in v each cost one pass
over S: half the memory and a quarter of the arithmetic of a pass over P. A complex vector or matrix
travels as its real and imaginary planes, (2, ...), so that the loops vectorise.
"""

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.compiled.jit import compiled


def planes(values: Complex, dtype: type) -> Real:
    """Return the real and imaginary planes of `values`."""
    return np.array([values.real, values.imag], dtype, order="C")


def pack(matrix: Complex, antennas: int, dtype: type) -> Real:
    """Return S for the covariance `matrix`, (MN, MN)."""
    blocks = matrix.reshape((antennas, len(matrix) // antennas) * 2)
    packed: Real = np.empty((antennas, antennas, *blocks.shape[1::2]), dtype)
    real, imag = blocks.real.transpose(2, 0, 1, 3), blocks.imag.transpose(0, 2, 1, 3)
    np.add(real, imag, out=packed, casting="same_kind")
    return packed


@compiled
def _packed_outer(vector: Real, out: Real) -> None:
    real, imag = vector[0], vector[1]
    for i in range(len(real)):
        plus, minus = real[i] + imag[i], imag[i] - real[i]
        for j in range(len(real)):
            out[i, j] = plus * real[j] + minus * imag[j]


@compiled
def _unpack(packed: Real, form: Real) -> None:
    size = len(packed)
    real, imag = form[0], form[1]
    # Transposed in bands, since a long stride that is a power of two thrashes the cache.
    whole = size // 8 * 8
    for band in range(0, whole, 8):
        for j in range(size):
            for i in range(band, band + 8):
                imag[j, i] = packed[i, j]
    for i in range(whole, size):
        for j in range(size):
            imag[j, i] = packed[i, j]
    flat, flat_real, flat_imag = packed.ravel(), real.ravel(), imag.ravel()
    half = packed.dtype.type(0.5)
    for k in range(size * size):
        turned = flat_imag[k]
        flat_real[k] = half * (flat[k] + turned)
        flat_imag[k] = half * (flat[k] - turned)


@compiled
def surface_form(packed: Real, combiner: Real, scratch: Real, form: Real) -> None:
    """Set `form`, (2, N, N), to U with x^H P x = v^H U v. `scratch` is (N, N)."""
    antennas = len(packed)
    weights = np.empty((antennas, antennas), packed.dtype)
    _packed_outer(combiner, weights)
    rows, flat, total = packed.reshape(antennas**2, -1), weights.ravel(), scratch.ravel()
    total[:] = 0
    whole = len(flat) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = flat[k], flat[k + 1], flat[k + 2], flat[k + 3]
        first, second, third, fourth = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        for i in range(len(total)):
            total[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]
    for k in range(whole, len(flat)):
        a, first = flat[k], rows[k]
        for i in range(len(total)):
            total[i] += a * first[i]
    _unpack(scratch, form)


@compiled
def antenna_form(packed: Real, shifts: Real, scratch: Real, form: Real) -> None:
    """Set `form`, (2, M, M), to U with x^H P x = w^H U w. `scratch` is (N, N)."""
    antennas = len(packed)
    _packed_outer(shifts, scratch)
    rows, weights = packed.reshape(antennas**2, -1), scratch.ravel()
    sums = np.empty(antennas**2, packed.dtype)
    for k in range(len(sums)):
        total, row = packed.dtype.type(0), rows[k]
        for i in range(len(weights)):
            total += row[i] * weights[i]
        sums[k] = total
    _unpack(sums.reshape(antennas, antennas), form)


@compiled
def multiply(packed: Real, combiner: Real, shifts: Real, product: Real) -> float:
    """Set `product`, (2, M, N), to P x and return x^H P x."""
    antennas, size, real = len(packed), packed.shape[2], packed.dtype.type
    v_real, v_imag = shifts[0], shifts[1]
    right_real, right_imag = np.empty(size, packed.dtype), np.empty(size, packed.dtype)
    left_real, left_imag = np.empty(size, packed.dtype), np.empty(size, packed.dtype)
    product[:] = 0
    half = real(0.5)
    for m in range(antennas):
        for k in range(antennas):
            block = packed[m, k]
            left_real[:] = 0
            left_imag[:] = 0
            for i in range(size):
                a, b, dot_real, dot_imag = v_real[i], v_imag[i], real(0), real(0)
                for j in range(size):
                    entry = block[i, j]
                    dot_real += entry * v_real[j]
                    dot_imag += entry * v_imag[j]
                    left_real[j] += entry * a
                    left_imag[j] += entry * b
                right_real[i], right_imag[i] = dot_real, dot_imag
            # Block (m, k) of P is (S[k, m] + S[m, k]^T + j S[m, k] - j S[k, m]^T) / 2.
            a, b = half * combiner[0, k], half * combiner[1, k]
            c, d = half * combiner[0, m], half * combiner[1, m]
            for i in range(size):
                x, y = left_real[i] - right_imag[i], left_imag[i] + right_real[i]
                product[0, m, i] += a * x - b * y
                product[1, m, i] += a * y + b * x
            for i in range(size):
                x, y = right_real[i] + left_imag[i], right_imag[i] - left_real[i]
                product[0, k, i] += c * x - d * y
                product[1, k, i] += c * y + d * x
    value = 0.0
    for m in range(antennas):
        dot_real, dot_imag = real(0), real(0)
        for i in range(size):
            dot_real += v_real[i] * product[0, m, i] + v_imag[i] * product[1, m, i]
            dot_imag += v_real[i] * product[1, m, i] - v_imag[i] * product[0, m, i]
        value += combiner[0, m] * dot_real + combiner[1, m] * dot_imag
    return value


@compiled
def add_outer(packed: Real, vector: Real, weight: float) -> None:
    """Add weight * c c^H to P, for c = `vector`, (2, M, N)."""
    antennas, size, gain = len(packed), packed.shape[2], packed.dtype.type(weight)
    for m in range(antennas):
        for k in range(antennas):
            block = packed[m, k]
            m_real, m_imag, k_real, k_imag = vector[0, m], vector[1, m], vector[0, k], vector[1, k]
            for i in range(size):
                a, b = gain * k_real[i], gain * k_imag[i]
                c, d = gain * m_imag[i], gain * m_real[i]
                for j in range(size):
                    block[i, j] += a * m_real[j] + b * m_imag[j] + c * k_real[j] - d * k_imag[j]


@compiled
def form_product(form: Real, vector: Real, product: Real) -> float:
    """Set `product` to U v for a Hermitian `form`, and return v^H U v."""
    real, imag, out_real, out_imag = form[0], form[1], product[0], product[1]
    size = len(real)
    product[:] = 0
    for k in range(0, size - 1, 2):
        a, b, c, d = vector[0, k], vector[1, k], vector[0, k + 1], vector[1, k + 1]
        for i in range(size):
            p, q, r, s = real[k, i], imag[k, i], real[k + 1, i], imag[k + 1, i]
            out_real[i] += a * p + b * q + c * r + d * s
            out_imag[i] += b * p - a * q + d * r - c * s
    if size % 2:
        a, b = vector[0, size - 1], vector[1, size - 1]
        for i in range(size):
            out_real[i] += a * real[size - 1, i] + b * imag[size - 1, i]
            out_imag[i] += b * real[size - 1, i] - a * imag[size - 1, i]
    value = form.dtype.type(0)
    for i in range(size):
        value += vector[0, i] * out_real[i] + vector[1, i] * out_imag[i]
    return float(value)
