#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>
#include <variant>

#include "support/fields.h"

namespace braid {

/// A 128-bit hash (XXH3) of a structure, wide enough to stand for the structure as a key.
class Fingerprint {
 public:
  /// A part is a number, an enum, a pointer, or a range, variant or plain struct of parts. Any
  /// other class needs a member `identity()` that returns one. A pointer counts by its address, and
  /// a floating-point number by its bits.
  template <typename... Parts>
  Fingerprint& add(const Parts&... parts);

  static Fingerprint of_bytes(std::span<const std::byte> bytes);

  std::array<uint64_t, 2> identity() const { return words_; }
  auto operator<=>(const Fingerprint&) const = default;

  struct Hash {
    size_t operator()(const Fingerprint& key) const { return key.words_[0]; }
  };

 private:
  class Message;

  std::array<uint64_t, 2> words_{};
};

/// The words to hash: the fingerprint so far, and then the new parts.
class Fingerprint::Message {
 public:
  explicit Message(const Fingerprint& so_far) { restart(so_far); }

  template <typename T>
  void write(const T& part) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      write_word(static_cast<uint64_t>(part));
    } else if constexpr (std::is_floating_point_v<T>) {
      write_word(std::bit_cast<uint64_t>(double{part}));
    } else if constexpr (std::is_pointer_v<T>) {
      write_word(std::bit_cast<uintptr_t>(part));
    } else if constexpr (requires { part.identity(); }) {
      write(part.identity());
    } else if constexpr (std::ranges::sized_range<T>) {
      write(std::ranges::size(part));
      for (const auto& element : part) write(element);
    } else if constexpr (requires { part.has_value(); }) {
      write(part.has_value());
      if (part) write(*part);
    } else if constexpr (requires { std::variant_size<T>::value; }) {
      write(part.index());
      std::visit([this](const auto& held) { this->write(held); }, part);
    } else {
      std::apply([this](const auto&... field) { (this->write(field), ...); }, fields_of(part));
    }
  }

  Fingerprint hash() const;

 private:
  void write_word(uint64_t word) {
    if (length_ == words_.size()) restart(hash());
    words_[length_++] = word;
  }

  void restart(const Fingerprint& so_far) {
    words_[0] = so_far.words_[0];
    words_[1] = so_far.words_[1];
    length_ = 2;
  }

  std::array<uint64_t, 30> words_;  ///< XXH3 has a short path for up to 240 bytes
  size_t length_;
};

template <typename... Parts>
Fingerprint& Fingerprint::add(const Parts&... parts) {
  Message message(*this);
  (message.write(parts), ...);
  return *this = message.hash();
}

}  // namespace braid
