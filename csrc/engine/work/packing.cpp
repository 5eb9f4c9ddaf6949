#include "engine/work/packing.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "schedule/target.h"

namespace braid::engine {
namespace {

constexpr int64_t kRunsAhead = 4;
constexpr int64_t kPiece = 16;  // bytes in a vector of any CPU; a panel's row is a multiple of it

void prefetch(const void* run, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += schedule::kCacheLine)
    __builtin_prefetch(static_cast<const std::byte*>(run) + at, /*write=*/0, /*into L2=*/2);
}

using Floats = float __attribute__((vector_size(kPiece)));
using Doubles = double __attribute__((vector_size(kPiece)));

std::array<Doubles, 2> transposed(const std::array<Doubles, 2>& x) {
  return {__builtin_shufflevector(x[0], x[1], 0, 2), __builtin_shufflevector(x[0], x[1], 1, 3)};
}

std::array<Floats, 4> transposed(std::array<Floats, 4> x) {
  const auto low = [](Floats a, Floats b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Floats a, Floats b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  for (int round = 0; round < 2; ++round)
    x = {low(x[0], x[2]), high(x[0], x[2]), low(x[1], x[3]), high(x[1], x[3])};
  return x;
}

/// Takes as many columns at a time as a vector holds, and transposes squares of them.
template <typename T, typename Vector>
void pack_columns(const Packing& part, T* panels) {
  constexpr int64_t kSide = kPiece / sizeof(T);
  const auto [source, stride, depth, columns, width, element_bytes] = part;
  if (columns % width != 0) std::fill_n(panels + columns / width * depth * width, depth * width, 0);

  for (int64_t first = 0; first < columns; first += width, panels += depth * width) {
    const int64_t count = std::min(width, columns - first);
    const T* from = reinterpret_cast<const T*>(source) + first * stride;
    int64_t j = 0;
    for (; depth >= kSide && j + kSide <= count; j += kSide) {
      for (int64_t i = 0; i < kSide; ++i)
        prefetch(from + (j + 2 * kRunsAhead + i) * stride, depth * element_bytes);
      for (int64_t next = 0; next < depth; next += kSide) {
        const int64_t k = std::min(next, depth - kSide);  // The last square may overlap another.
        std::array<Vector, kSide> square;
        for (int64_t i = 0; i < kSide; ++i)
          std::memcpy(&square[i], from + (j + i) * stride + k, kPiece);
        square = transposed(square);
        for (int64_t i = 0; i < kSide; ++i)
          std::memcpy(panels + (k + i) * width + j, &square[i], kPiece);
      }
    }
    for (; j < count; ++j) {
      for (int64_t k = 0; k < depth; ++k) panels[k * width + j] = from[j * stride + k];
    }
  }
}

}  // namespace

void pack_rows(const Packing& part, std::byte* panels) {
  const int64_t panel_bytes = part.width * part.element_bytes;
  const int64_t row_bytes = part.columns * part.element_bytes;
  const int64_t stride = part.stride * part.element_bytes;
  for (int64_t k = 0; k < part.depth; ++k) {
    const std::byte* row = part.source + k * stride;
    prefetch(row + kRunsAhead * stride, row_bytes);
    std::byte* to = panels + k * panel_bytes;
    int64_t at = 0;
    for (; at + panel_bytes <= row_bytes; at += panel_bytes, to += part.depth * panel_bytes) {
      for (int64_t i = 0; i < panel_bytes; i += kPiece) std::memcpy(to + i, row + at + i, kPiece);
    }
    if (at < row_bytes)
      std::fill(std::copy(row + at, row + row_bytes, to), to + panel_bytes, std::byte{0});
  }
}

void pack_columns(const Packing& part, std::byte* panels) {
  if (part.element_bytes == sizeof(float))
    return pack_columns<float, Floats>(part, reinterpret_cast<float*>(panels));
  pack_columns<double, Doubles>(part, reinterpret_cast<double*>(panels));
}

}  // namespace braid::engine
