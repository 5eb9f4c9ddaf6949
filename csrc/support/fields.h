#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

namespace braid {
namespace detail {

struct AnyField {
  template <typename T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

/// An aggregate has as many fields as the longest list that can initialise it.
template <typename T, typename... Known>
constexpr size_t count_fields() {
  if constexpr (requires { T{Known{}..., AnyField{}}; }) {
    return count_fields<T, Known..., AnyField>();
  } else {
    return sizeof...(Known);
  }
}

}  // namespace detail

/// References to all the fields of a plain struct, in order. A key that is built from them cannot
/// miss a field that is added later.
template <typename T>
  requires std::is_aggregate_v<T>
auto fields_of(const T& object) {
  constexpr size_t kCount = detail::count_fields<T>();
  static_assert(kCount <= 16, "add a case below");
#define BRAID_TIE(count, ...)           \
  if constexpr (kCount == (count)) {    \
    const auto& [__VA_ARGS__] = object; \
    return std::tie(__VA_ARGS__);       \
  }
  if constexpr (kCount == 0) {
    static_assert(std::is_empty_v<T>);
    return std::tie();
  }
  BRAID_TIE(1, a)
  BRAID_TIE(2, a, b)
  BRAID_TIE(3, a, b, c)
  BRAID_TIE(4, a, b, c, d)
  BRAID_TIE(5, a, b, c, d, e)
  BRAID_TIE(6, a, b, c, d, e, f)
  BRAID_TIE(7, a, b, c, d, e, f, g)
  BRAID_TIE(8, a, b, c, d, e, f, g, h)
  BRAID_TIE(9, a, b, c, d, e, f, g, h, i)
  BRAID_TIE(10, a, b, c, d, e, f, g, h, i, j)
  BRAID_TIE(11, a, b, c, d, e, f, g, h, i, j, k)
  BRAID_TIE(12, a, b, c, d, e, f, g, h, i, j, k, l)
  BRAID_TIE(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  BRAID_TIE(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  BRAID_TIE(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  BRAID_TIE(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef BRAID_TIE
}

}  // namespace braid
