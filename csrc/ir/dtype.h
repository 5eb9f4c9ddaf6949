#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <variant>

namespace braid::ir {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

constexpr bool is_float(DType type) { return type >= DType::Float16; }
constexpr bool is_half(DType type) { return type == DType::Float16 || type == DType::BFloat16; }
constexpr bool is_signed_integer(DType type) { return type >= DType::Int8 && type <= DType::Int64; }

/// The type that arithmetic on `type` is carried out in.
constexpr DType compute_type(DType type) { return is_half(type) ? DType::Float32 : type; }

constexpr int64_t size_of(DType type) {
  constexpr std::array kBytes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kBytes[static_cast<size_t>(type)];
}

constexpr std::string_view name_of(DType type) {
  constexpr std::array kNames = {"bool", "u8",  "i8",   "i16", "i32",
                                 "i64",  "f16", "bf16", "f32", "f64"};
  return kNames[static_cast<size_t>(type)];
}

/// A number known when the plan is made: a double for floating types, otherwise an integer.
using Scalar = std::variant<int64_t, double>;

/// `value` as `type` holds it: integers wrap, and floats round to float32 unless `type` is float64.
Scalar convert(Scalar value, DType type);

/// The least and the greatest value of `type`; infinite for floats.
Scalar lowest(DType type);
Scalar highest(DType type);

}  // namespace braid::ir
