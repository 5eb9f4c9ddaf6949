#include "ir/dtype.h"

#include <limits>

namespace braid::ir {
namespace {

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
  switch (type) {
    case DType::Bool: return int64_t{as<bool>(value) ? 1 : 0};
    case DType::UInt8: return int64_t{static_cast<uint8_t>(truncate(value))};
    case DType::Int8: return int64_t{static_cast<int8_t>(truncate(value))};
    case DType::Int16: return int64_t{static_cast<int16_t>(truncate(value))};
    case DType::Int32: return int64_t{static_cast<int32_t>(truncate(value))};
    case DType::Int64: return truncate(value);
    case DType::Float64: return as<double>(value);
    default: return double{as<float>(value)};
  }
}

Scalar lowest(DType type) {
  if (is_float(type)) return -kInfinity;
  return is_signed_integer(type) ? -std::get<int64_t>(highest(type)) - 1 : 0;
}

Scalar highest(DType type) {
  if (is_float(type)) return kInfinity;
  if (type == DType::Bool) return int64_t{1};
  const int64_t bits = 8 * size_of(type) - (is_signed_integer(type) ? 1 : 0);
  return static_cast<int64_t>((uint64_t{1} << bits) - 1);
}

}  // namespace braid::ir
