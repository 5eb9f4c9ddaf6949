#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <type_traits>

namespace braid {

/// A 128-bit hash of a structure, wide enough to stand for the structure as a key.
class Fingerprint {
 public:
  template <typename... Parts>
  Fingerprint& add(const Parts&... parts) {
    (add_one(parts), ...);
    return *this;
  }

  auto operator<=>(const Fingerprint&) const = default;

  struct Hash {
    size_t operator()(const Fingerprint& key) const { return key.low_; }
  };

 private:
  template <typename T>
  void add_one(const T& part) {
    if constexpr (std::is_same_v<T, Fingerprint>) {
      add(part.low_, part.high_);
    } else if constexpr (std::ranges::range<T>) {
      add(std::ranges::size(part));
      for (const auto& element : part) add(element);
    } else if constexpr (std::is_same_v<T, double>) {
      absorb(std::bit_cast<uint64_t>(part));
    } else {
      absorb(static_cast<uint64_t>(part));
    }
  }

  /// Two Feistel rounds: for a given word the state is permuted, so no history is lost.
  void absorb(uint64_t word) {
    high_ ^= word;
    low_ ^= scramble(high_);
    high_ ^= scramble(low_);
  }

  static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return (x ^ x >> 32) + 0x9e3779b97f4a7c15;
  }

  uint64_t low_ = 0x243f6a8885a308d3;
  uint64_t high_ = 0x13198a2e03707344;
};

}  // namespace braid
