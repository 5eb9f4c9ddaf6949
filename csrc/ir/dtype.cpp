#include "ir/dtype.h"

#include <algorithm>
#include <limits>

namespace braid::ir {
namespace {

static_assert(std::ranges::all_of(kDTypes, [](auto& row) { return &traits(row.type) == &row; }),
              "the rows must be in the order of the enum");

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Out of range, a double becomes the least integer, as it does on x86.
int64_t truncate(Scalar value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  const double real = std::get<double>(value);
  const bool fits = real >= -0x1p63 && real < 0x1p63;
  return fits ? static_cast<int64_t>(real) : std::numeric_limits<int64_t>::min();
}

template <typename T>
T as(Scalar value) {
  return std::visit([](auto number) { return static_cast<T>(number); }, value);
}

}  // namespace

Scalar convert(Scalar value, DType type) {
  if (type == DType::Bool) return int64_t{as<bool>(value) ? 1 : 0};
  if (is_float(type)) return type == DType::Float64 ? as<double>(value) : double{as<float>(value)};
  const int64_t spare_bits = 64 - traits(type).bits;
  const uint64_t at_the_top = static_cast<uint64_t>(truncate(value)) << spare_bits;
  return is_signed_integer(type) ? static_cast<int64_t>(at_the_top) >> spare_bits
                                 : static_cast<int64_t>(at_the_top >> spare_bits);
}

Scalar lowest(DType type) {
  if (is_float(type)) return -kInfinity;
  return is_signed_integer(type) ? -std::get<int64_t>(highest(type)) - 1 : 0;
}

Scalar highest(DType type) {
  if (is_float(type)) return kInfinity;
  if (type == DType::Bool) return int64_t{1};
  const int64_t bits = traits(type).bits - (is_signed_integer(type) ? 1 : 0);
  return static_cast<int64_t>((uint64_t{1} << bits) - 1);
}

}  // namespace braid::ir
