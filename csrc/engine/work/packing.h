#pragma once

#include <cstddef>
#include <cstdint>

namespace braid::engine {

/// A part of a right operand that a task copies into [panels, depth, width], with zeros after the
/// last column.
struct Packing {
  const std::byte* source;
  int64_t stride;  ///< in elements, between the source's contiguous runs
  int64_t depth;
  int64_t columns;
  int64_t width;
  int64_t element_bytes;
};

/// From a source whose columns are adjacent.
void pack_rows(const Packing& part, std::byte* panels);
/// From one whose terms are. The elements have four or eight bytes.
void pack_columns(const Packing& part, std::byte* panels);

}  // namespace braid::engine
