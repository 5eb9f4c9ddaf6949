#pragma once

// The ops that quantised graphs are written in. Kernels compile them; these definitions run where a
// group falls back, and say what the kernels must compute. Saved files name them.

#include <torch/library.h>

#include "fuser/graphs.h"

namespace braid::fuser {

void define_quantization_ops(torch::Library& library);

/// The kind of one of them, such as "dequantize".
inline Symbol braid_op(const std::string& name) { return Symbol::fromQualString("braid::" + name); }

inline bool is_dequantize(const Node* node) {
  static const Symbol plain = braid_op("dequantize");
  static const Symbol packed = braid_op("dequantize_packed");
  return is_one_of(node, {plain, packed});
}

}  // namespace braid::fuser
