#pragma once

#include <optional>
#include <variant>
#include <vector>

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

#include "ir/geometry.h"
#include "runtime/containers.h"

namespace braid::runtime {

class ForwardCall;

/// How a plan assembles the group's outputs once its kernels have run: a list of items, each made
/// from the call and from earlier items. An object that is reached twice is one item, so outputs
/// keep their identity as well as their aliasing.
struct Results {
  struct Constant {
    c10::IValue value;
  };
  struct Leaf {
    size_t index;
  };
  struct Number {
    size_t scalar_register;
  };
  /// Where a tensor's extents, strides and offset lie among the `sizes`, in that order.
  struct Window {
    size_t first;
    size_t rank;
  };
  struct NewTensor {
    size_t buffer;
    Window window;
    caffe2::TypeMeta dtype;
    std::optional<size_t> sibling;  ///< an earlier item on the buffer, whose version it shares
  };
  struct View {
    size_t base;
    Window window;  ///< the offset counts from the base's
    bool is_detached;
  };
  struct List {
    std::vector<size_t> elements;
    c10::TypePtr element_type;
  };
  struct Tuple {
    std::vector<size_t> elements;
    c10::TupleTypePtr named_type;  ///< null for a plain tuple
  };
  /// Makes an earlier item require a gradient.
  struct Variable {
    size_t tensor;
  };
  /// Gives earlier items one of the History's autograd nodes.
  struct Derivation {
    size_t node;
    std::vector<size_t> results;
    std::vector<size_t> sources;
    std::vector<size_t> saved;  ///< one for each of the History's, but only in its first node
  };
  using Item =
      std::variant<Constant, Leaf, Number, NewTensor, View, List, Tuple, Variable, Derivation>;

  /// The group edited a list that the caller passed, which now gets the elements of `contents`.
  struct Assignment {
    size_t list;
    size_t contents;
  };

  struct Ingredients {
    const std::vector<const c10::IValue*>& leaves;
    const std::vector<c10::IValue>& registers;
    const std::vector<c10::Storage>& buffers;
    c10::IntArrayRef sizes;  ///< the call's value of each
    ForwardCall* forward;    ///< if the plan has a History
  };

  Window add_window(const ir::Geometry& geometry);

  /// Appends each item's value to `values`, which starts empty.
  void assemble(const Ingredients& from, std::vector<c10::IValue>& values) const;

  std::vector<Item> items;
  std::vector<ir::Size> sizes;
  std::vector<Assignment> assignments;
  std::vector<size_t> outputs;
};

}  // namespace braid::runtime
