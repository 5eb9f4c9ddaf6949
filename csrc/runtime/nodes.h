#pragma once

#include <string>
#include <unordered_set>

#include <torch/csrc/jit/ir/ir.h>

#include "ops/table.h"

// What the partitioner's judge and the tracer both need to know about a TorchScript node.

namespace braid::runtime {

using torch::jit::Node;

using Kinds = std::unordered_set<c10::Symbol>;

/// Names are separated by spaces, and are in `aten::` unless they say otherwise.
Kinds parse_kinds(const char* names);

/// The op table's key: "aten::add.Tensor".
std::string key_of(const c10::FunctionSchema& schema);

/// The node's entry in the op table, if it has one.
const ops::Entry* entry_of(const Node* node);

/// Whether the interpreter runs the kind by itself, with no operator: lists, tuples, casts.
bool is_structural(c10::Symbol kind);

/// Whether the node's operator depends only on numbers, strings, containers, modes and the metadata
/// of tensors, so that it can run while a plan is made.
bool is_host_op(const Node* node);

/// Whether the node turns a tensor's only element into a number.
bool is_read(const Node* node);

bool writes_first_argument(const Node* node);

/// Every kind that `is_structural`, `is_host_op` or `is_read` can accept.
std::vector<c10::Symbol> host_kinds();

/// Anything but a tensor or a list. Throws Unsupported for a value that no lowering takes.
ops::Argument plain_argument(const c10::IValue& value, ops::Variable* variable = nullptr);

}  // namespace braid::runtime
