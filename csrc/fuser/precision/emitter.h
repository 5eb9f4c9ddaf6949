#pragma once

// Writes the nodes that take the place of a quantised op.

#include <functional>

#include "fuser/graphs.h"
#include "fuser/precision/quantization_ops.h"

namespace braid::fuser {

/// Integers, and what they stand for.
struct Integers {
  Value* values;
  Value* scales;
  Value* zero_points;  ///< may be None
  /// If set, the scales are a vector along this axis.
  Value* axis = nullptr;
};

/// The integers that a quantised tensor may hold.
struct IntegerRange {
  at::ScalarType dtype;
  int64_t least;
  int64_t greatest;

  /// All of the dtype's.
  static IntegerRange of(at::ScalarType dtype);
  double steps() const { return static_cast<double>(greatest - least); }
};

/// Thrown to leave a node as it is, before it has been changed.
struct Untranslated {};

/// Inserts nodes just before one, whose arguments it reads by name.
class Emitter {
 public:
  using Arguments = std::vector<torch::jit::NamedValue>;

  explicit Emitter(Node* node) : node_(node), graph_(*node->owningGraph()), before_(node) {}

  Node* node() const { return node_; }
  Graph& graph() const { return graph_; }

  bool has(const std::string& name) const { return node_->hasNamedInput(name); }
  /// Whether the op has the argument, and it is not None.
  bool is_given(const std::string& name) const;
  Value* operator[](const std::string& name) const { return node_->namedInput(name); }
  /// Throws Untranslated unless the argument is a constant.
  IValue constant(const std::string& name) const;

  /// The overload of an aten op that suits the arguments.
  Value* operator()(const std::string& op, const Arguments& arguments,
                    const Arguments& keywords = {}) const;
  Value* value(const IValue& constant) const { return graph_.insertConstant(constant); }
  Value* list(const std::vector<Value*>& elements) const;
  /// A tensor as it is, or a number as a 0-dim one.
  Value* tensor(Value* number, at::ScalarType dtype) const;

  /// Ignores `like.values`.
  Value* quantize(Value* x, const Integers& like, const IntegerRange& range) const;
  Value* dequantize(const Integers& x) const;

 private:
  Value* folded(Value* value) const;

  Node* node_;
  Graph& graph_;
  torch::jit::WithInsertPoint before_;
};

/// If `translate` throws Untranslated, removes the nodes that it had inserted.
void try_to_translate(Node* node, const std::function<void(const Emitter&)>& translate);

}  // namespace braid::fuser
