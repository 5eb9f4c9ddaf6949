#pragma once

#include <optional>
#include <string>
#include <vector>

#include <torch/csrc/jit/ir/ir.h>

namespace braid::runtime {

/// How a node can take part in a group, judged by its schema and constant arguments alone.
enum class Role : uint8_t {
  Unsupported,
  Kernel,  ///< the op table lowers it: tensor work or a view
  Host,    ///< reads only metadata and host values: sizes, scalar arithmetic, lists, attributes
  Read,    ///< turns a tensor's data into a host value, so it fuses only if that came from sizes
};

/// Unrolling a loop gives a plan for one number of steps, which grows with that number. This is a
/// bound on planning, not a tuned number: it lets in loops over layers or heads.
constexpr int64_t kMostUnrolledSteps = 64;

struct Support {
  Role role;
  std::string reason;  ///< why it is unsupported, such as "dropout: train is not constant false"
};

/// Judges one node without blocks. Control flow and data flow are the partitioner's business.
Support judge(const torch::jit::Node* node);

/// Whether any overload of the kind can be fused.
bool is_supported_kind(c10::Symbol kind);

/// The op table by name, for Python. Kinds read "aten::add", and schemas "aten::add.Tensor".
struct TableContents {
  std::vector<std::string> supported_kinds;  ///< sorted; some overload of each can be fused
  std::vector<std::string> other_kinds;      ///< of which the table only states facts
  std::vector<std::string> lowered_schemas;
  std::vector<std::string> host_schemas;  ///< a kind with no operator stands for itself
};

TableContents table_contents();

inline std::vector<std::string> supported_kinds() { return table_contents().supported_kinds; }

}  // namespace braid::runtime
