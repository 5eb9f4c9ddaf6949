#pragma once

// Format 1. A number is a little-endian base-128 varint, a string is its length and its bytes, and
// a list is its length and its items. Values are numbered in the order of their definitions.
//
//   program    "BRAID" version checksum flags block      (the checksum covers what follows it)
//   block      [definition] [node] [value number]
//   node       kind file line [value number] [attribute] [block] [definition]
//   definition name type
//   attribute  name literal
//   type       tag [type]
//   literal    tag and contents; a tensor is the number of a weight, and its strides

#include <array>
#include <string_view>

#include <ATen/core/jit_type.h>

namespace braid::fuser::format {

constexpr std::string_view kMagic = "BRAID";
constexpr uint64_t kFormatVersion = 1;

// The order of these two lists is part of the format.
constexpr std::array kTypeTags = {
    c10::TypeKind::TensorType,   c10::TypeKind::IntType,       c10::TypeKind::FloatType,
    c10::TypeKind::BoolType,     c10::TypeKind::NumberType,    c10::TypeKind::NoneType,
    c10::TypeKind::StringType,   c10::TypeKind::DeviceObjType, c10::TypeKind::ListType,
    c10::TypeKind::OptionalType, c10::TypeKind::TupleType};
enum class Tag : uint8_t {
  None,
  Bool,
  Int,
  Float,
  String,
  Device,
  List,
  Tuple,
  Weight,
  Number,
  Types
};

// 64-bit FNV-1a.
inline uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace braid::fuser::format
