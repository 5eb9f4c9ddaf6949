#pragma once

#include <vector>

#include "fuser/graphs.h"
#include "runtime/group.h"

namespace braid::fuser {

/// A group as tensors, which torch.jit.save keeps. It holds no machine code.
struct SavedForm {
  at::Tensor program;  ///< bytes: a format version, a checksum, the options and the nodes
  std::vector<at::Tensor> weights;
};

struct Decoded {
  GraphPtr subgraph;
  CompileOptions options;
};

/// The subgraph's types must be plain.
SavedForm encode(Graph& subgraph, const CompileOptions& options);

/// Throws c10::Error if the form is damaged, or newer than this build.
Decoded decode(const SavedForm& saved);

/// Puts the version and checksum before a program's body, and checks and removes them again.
at::Tensor seal(std::string_view body);
std::string body_of(const SavedForm& saved);

/// Throws c10::Error unless a loaded node with these inputs and outputs can call the subgraph.
void check_signature(const Graph& subgraph, at::ArrayRef<const Value*> inputs,
                     at::ArrayRef<const Value*> outputs);

}  // namespace braid::fuser
