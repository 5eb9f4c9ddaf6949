"""Every suite. Models have random weights in their real configurations, so none is downloaded."""

from benchmarks.suites import (
    generation,
    held_out,
    kernels,
    matmul,
    sequence,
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
    matmul.SUITE,
    training.SUITE,
    held_out.SUITE,
]
