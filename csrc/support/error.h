#pragma once

#include <source_location>
#include <stdexcept>
#include <string_view>

#include <fmt/format.h>

namespace braid {

/// Work that Braid does not compile, invalid programs included. The original ops run instead, so
/// the user gets eager's result or eager's error, and `explain` shows the message as the reason.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> reason, Args&&... args) {
  throw Unsupported(fmt::format(reason, std::forward<Args>(args)...));
}

[[noreturn]] void broken_invariant(std::string_view what,
                                   std::source_location where = std::source_location::current());

/// For mistakes in Braid itself, never for what a user passes.
inline void invariant(bool holds, std::string_view what,
                      std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]]
    broken_invariant(what, where);
}

}  // namespace braid
