#pragma once

#include <optional>
#include <string>

#include <torch/csrc/jit/ir/ir.h>

#include "ops/table.h"

// What the partitioner and the planner both need to know about a TorchScript node.

namespace braid::runtime {

using torch::jit::Node;

/// The op table's key: "aten::add.Tensor".
std::string key_of(const c10::FunctionSchema& schema);

/// What the op table knows about a kind of node. For a kind that it lacks, the entry is blank.
const ops::Entry& entry_of(c10::Symbol kind);
inline const ops::Entry& entry_of(const Node* node) { return entry_of(node->kind()); }

/// How the node is compiled; null if its schema has no lowering.
const ops::Overload* overload_of(const Node* node);

/// The value's constant, if it is one that is data rather than a function.
std::optional<c10::IValue> constant_of(const torch::jit::Value* value);

/// Whether there is a condition, and the argument that it tests is a constant that meets it.
bool always_holds(const std::optional<ops::Condition>& condition, const Node* node);

/// Whether the interpreter runs the kind by itself, with no operator: lists, tuples, casts.
bool is_structural(c10::Symbol kind);

/// Whether the node's operator depends only on numbers, strings, containers, modes and the metadata
/// of tensors, so that it can run while a plan is made.
bool is_host_op(const Node* node);
bool is_host_op(const ops::Entry& entry, const c10::FunctionSchema& schema);

/// Whether the node turns a tensor's only element into a number.
bool is_read(const Node* node);
bool is_read(const ops::Entry& entry, const c10::FunctionSchema& schema);

bool writes_argument(const Node* node, size_t index);
inline bool writes_first_argument(const Node* node) { return writes_argument(node, 0); }
inline bool has_outs(const Node* node) {
  return node->maybeSchema() != nullptr && !node->inputs().empty() &&
         std::ranges::any_of(node->schema().arguments(), &c10::Argument::is_out);
}

/// The kind of the same op when its ops::Measure follows its other arguments.
c10::Symbol measured_kind(c10::Symbol kind);

/// What the program calls the value, or else its number as the graph prints it.
std::string name_of(const torch::jit::Value* value);

/// Anything but a tensor or a list. Throws Unsupported for a value that no lowering takes.
ops::Argument plain_argument(const c10::IValue& value, ops::Variable* variable = nullptr);

}  // namespace braid::runtime
