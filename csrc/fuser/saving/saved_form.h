#pragma once

// Format 2. A number is a little-endian base-128 varint, a string is its length and its bytes, and
// a list is its length and its items. Values are numbered in the order of their definitions.
//
//   program    "BRAID" version checksum [option] block      (the checksum covers what follows it)
//   option     name literal                                 (only those that are not the default)
//   block      [definition] [node] [value number]
//   node       kind overload file line [value number] [attribute] [block] [definition]
//   definition name type
//   attribute  name literal
//   type       tag [type]
//   literal    tag and contents; a tensor is the number of a weight, and its strides
//
// Format 1 has no overloads, and a number made of Flag bits in place of the options.

#include <array>
#include <string_view>
#include <vector>

#include "fuser/graphs.h"
#include "support/compile_options.h"

namespace braid::fuser {

/// A group as tensors, which torch.jit.save keeps. It holds no machine code.
struct SavedForm {
  at::Tensor program;  ///< bytes, as above
  std::vector<at::Tensor> weights;
};

struct Decoded {
  GraphPtr subgraph;
  CompileOptions options;
};

/// Whether the format can hold the node, not counting the nodes of its blocks.
bool can_encode(const Node* node);

/// Every node of the subgraph must be one that can be encoded.
SavedForm encode(Graph& subgraph, const CompileOptions& options);

/// Throws c10::Error if the form is damaged, or newer than this build.
Decoded decode(const SavedForm& saved);

/// Throws c10::Error unless a loaded node with these inputs and outputs can call the subgraph.
void check_signature(const Graph& subgraph, at::ArrayRef<const Value*> inputs,
                     at::ArrayRef<const Value*> outputs);

namespace format {

constexpr std::string_view kMagic = "BRAID";
constexpr uint64_t kVersion = 2;

/// What follows a program's checksum.
struct Body {
  std::string bytes;
  uint64_t version = kVersion;
};

/// Puts the version and checksum before a body, and checks and removes them again.
at::Tensor seal(const Body& body);
Body unseal(const at::Tensor& program);

/// Checks the counts of inputs, outputs and blocks that no schema describes, and which the
/// interpreter trusts.
bool is_well_formed(const Node* node);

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

enum Flag : uint8_t { kStrict = 1, kWinograd = 2, kRoundsToFloat16 = 4, kSaturates = 8 };

/// 64-bit FNV-1a.
inline uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace format
}  // namespace braid::fuser
