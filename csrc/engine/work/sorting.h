#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "ir/graph.h"

// The ways to sort one row.

namespace braid::engine {

/// A key and the element's index, which breaks ties and so makes any sort stable.
using Entry = std::pair<int64_t, int64_t>;

/// An integer that orders as the element does, with NaN last and both zeros equal.
template <typename T>
int64_t key_of(T element) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    if (std::isnan(element)) return std::numeric_limits<Bits>::max();
    const auto magnitude = std::bit_cast<Bits>(std::abs(element));
    return element < 0 ? -magnitude : magnitude;
  } else {
    return element;
  }
}

/// Whether `bring_to_front` needs spare entries.
bool sorts_by_radix(int64_t length, ir::SortMethod method);

/// Puts the `count` least entries first. `spare` has room for as many as there are, if it is
/// needed.
void bring_to_front(std::span<Entry> entries, Entry* spare, int64_t count, ir::SortMethod method);

/// The first places of a stable sort of bools, in which `first` comes first.
void list_places(std::span<const uint8_t> bools, bool first, std::span<int64_t> places);

}  // namespace braid::engine
