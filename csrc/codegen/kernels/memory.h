#pragma once

#include <span>

#include "codegen/kernels/builder.h"
#include "ir/graph.h"

// Loads and stores of whole and partial vectors. None touches memory under an inactive lane.

namespace braid::codegen {

struct Lanes {
  unsigned count = 1;
  llvm::Value* active = nullptr;  ///< how many, from the first on, at least 1; null if all are
};

/// Where the lanes of a vector lie.
struct Stream {
  ir::DType dtype;
  llvm::Value* address;
  llvm::Value* stride = nullptr;  ///< in elements; null if they are contiguous
  llvm::Value* shifts = nullptr;  ///< i64 lanes: elements to add to each lane's position
};

/// The i1 lanes that are active.
llvm::Value* lane_mask(Builder& b, Lanes lanes);

Vec load(Builder& b, const Stream& from, Lanes lanes);
/// Scattered lanes are written in order.
void store(Builder& b, const Stream& to, Vec value, Lanes lanes, ir::Fold fold = {});

/// One member of each lane's group. The groups are consecutive, or else have four members.
Vec load_member(Builder& b, const Stream& from, unsigned group, unsigned member, Lanes lanes);
/// Consecutive groups, with one element from each of the values.
void store_groups(Builder& b, const Stream& to, std::span<const Vec> members, Lanes lanes);

}  // namespace braid::codegen
