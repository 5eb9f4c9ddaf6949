"""Every suite. Only the quantised ones download their models; the others have random weights."""

from benchmarks.suites import (
    generation,
    held_out,
    kernels,
    matmul,
    quantized,
    sequence,
    small_models,
    traffic,
    training,
    transformers,
    vision,
)

SUITES = [
    kernels.SUITE,
    transformers.SUITE,
    transformers.BFLOAT16_SUITE,
    vision.SUITE,
    sequence.SUITE,
    traffic.SUITE,
    generation.SUITE,
    generation.QUANTIZED_SUITE,
    quantized.SUITE,
    quantized.CAME_QUANTIZED_SUITE,
    matmul.SUITE,
    training.SUITE,
    small_models.SUITE,
    held_out.SUITE,
]
