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

enum class NumberKind : uint8_t { Bool, Unsigned, Signed, Float };

struct DTypeTraits {
  DType type;
  std::string_view name;
  NumberKind kind;
  int64_t bits;        ///< that an element takes in memory
  DType compute_type;  ///< that arithmetic on it is carried out in
  int64_t torch_code;  ///< its number in a TorchScript graph
};

inline constexpr auto kDTypes = std::to_array<DTypeTraits>({
    {DType::Bool, "bool", NumberKind::Bool, 8, DType::Bool, 11},
    {DType::UInt8, "u8", NumberKind::Unsigned, 8, DType::UInt8, 0},
    {DType::Int8, "i8", NumberKind::Signed, 8, DType::Int8, 1},
    {DType::Int16, "i16", NumberKind::Signed, 16, DType::Int16, 2},
    {DType::Int32, "i32", NumberKind::Signed, 32, DType::Int32, 3},
    {DType::Int64, "i64", NumberKind::Signed, 64, DType::Int64, 4},
    {DType::Float16, "f16", NumberKind::Float, 16, DType::Float32, 5},
    {DType::BFloat16, "bf16", NumberKind::Float, 16, DType::Float32, 15},
    {DType::Float32, "f32", NumberKind::Float, 32, DType::Float32, 6},
    {DType::Float64, "f64", NumberKind::Float, 64, DType::Float64, 7},
});

constexpr const DTypeTraits& traits(DType type) { return kDTypes[static_cast<size_t>(type)]; }

constexpr std::string_view name_of(DType type) { return traits(type).name; }
constexpr DType compute_type(DType type) { return traits(type).compute_type; }
constexpr bool is_float(DType type) { return traits(type).kind == NumberKind::Float; }
constexpr bool is_half(DType type) { return is_float(type) && traits(type).bits == 16; }
constexpr bool is_byte(DType type) { return type == DType::UInt8 || type == DType::Int8; }
constexpr bool is_signed_integer(DType type) { return traits(type).kind == NumberKind::Signed; }

/// The bytes that consecutive elements take. Elements of under eight bits share bytes.
constexpr int64_t size_of(DType type, int64_t elements = 1) {
  return (elements * traits(type).bits + 7) / 8;
}

/// A number known when the plan is made: a double for floating types, otherwise an integer.
using Scalar = std::variant<int64_t, double>;

/// `value` as `type` holds it: integers wrap, and floats round to float32 unless `type` is float64.
Scalar convert(Scalar value, DType type);

/// The least and the greatest value of `type`; infinite for floats.
Scalar lowest(DType type);
Scalar highest(DType type);

}  // namespace braid::ir
