#pragma once

#include <memory>
#include <vector>

#include "ir/formula.h"
#include "ir/gradients/rules.h"

namespace braid::ops {

using ir::Axes;
using ir::DType;
using ir::Geometry;
using ir::Shape;
using ir::Size;
using ir::Strides;
using ir::Value;

/// The memory that eager would have, as an IR value whose row-major order is the memory's order.
/// Every write replaces that value, so reads see exactly the writes that came before them.
class Storage {
 public:
  enum class Kind : uint8_t {
    Fresh,     ///< made inside the group
    Input,     ///< the caller's, so writes reach real memory
    Constant,  ///< part of the graph, and never written
  };

  Storage(Kind kind, Value contents) : kind_(kind), contents_(contents) {}

  Kind kind() const { return kind_; }
  Value contents() const { return contents_; }
  bool is_written() const { return is_written_; }

  /// Autograd forbids writes to a variable.
  void mark_as_variable() { holds_variable_ = true; }
  /// The caller's tensor is a view, whose base would need the history of what is written to it.
  void mark_as_view() { is_view_ = true; }

  /// `value` has the window's shape and the storage's dtype.
  void write(const Geometry& window, Value value);
  void scatter(const Geometry& window, Value value, std::vector<Value> indices,
               ir::Indexing indexing, ir::Fold fold);

 private:
  void begin_write(Value value);
  Value writable_contents();

  Kind kind_;
  Value contents_;
  bool is_written_ = false;
  bool owns_contents_ = false;
  bool holds_variable_ = false;
  bool is_view_ = false;
};

/// A tensor as eager would have it, with a formula in place of its data. Copies of the handle are
/// the same tensor, as in Python.
///
/// Each of its sizes is settled: it is the constant 0 or 1, or at least 2 in every call that the
/// plan serves. So `same(size, 1)` is an exact test, and needs no guard.
class Tensor {
 public:
  /// An optional tensor that was not given.
  Tensor() = default;
  /// `source` is the caller's own number for the tensor, which its views inherit.
  Tensor(std::shared_ptr<Storage> storage, Geometry geometry, int64_t source = -1);

  /// Makes it a Python number, which yields to tensors in type promotion.
  void mark_as_wrapped_number() const { state_->is_wrapped_number = true; }

  explicit operator bool() const { return state_ != nullptr; }
  bool is_same(const Tensor& other) const { return state_ == other.state_; }
  const void* identity() const { return state_.get(); }

  const std::shared_ptr<Storage>& storage() const { return state_->storage; }
  const Geometry& geometry() const { return state_->geometry; }
  const Shape& sizes() const { return geometry().sizes; }
  const Strides& strides() const { return geometry().strides; }
  int64_t rank() const { return geometry().rank(); }
  Size numel() const { return geometry().numel(); }
  bool is_empty() const { return ir::is_empty(sizes()); }
  /// `dim` may be negative.
  Size size(int64_t dim) const;
  DType dtype() const { return storage()->contents()->dtype; }
  bool is_wrapped_number() const { return state_->is_wrapped_number; }
  bool is_detached() const { return state_->is_detached; }
  int64_t source() const { return state_->source; }

  /// Eager's `requires_grad_`.
  void make_variable() const;
  bool is_variable() const { return state_->is_variable; }
  bool needs_gradient() const { return memory()->needs_gradient; }
  /// The tensor that it is a view of, if a gradient flows from this one to that.
  Tensor base() const;
  /// The storage's contents as this tensor reads them. If it needs a gradient, this is a value of
  /// its own, through which only the gradients of the tensor and its views flow.
  Value memory() const;

  /// The elements as they are now, with the tensor's shape.
  Value read() const;
  Value read(DType type) const { return ir::cast(read(), type); }
  /// The same, with halves widened to float32.
  Value read_widened() const { return read(ir::compute_type(dtype())); }

  /// Stores `value`, cast and broadcast. Refuses a tensor whose elements may share memory.
  void write(Value value) const;
  /// As ir::scatter with this tensor as the table; `value` has the tensor's dtype.
  void scatter(Value value, std::vector<Value> indices, ir::Indexing indexing,
               ir::Fold fold = {}) const;

  /// Another tensor on the same storage.
  Tensor view(Geometry geometry) const;
  Tensor detach() const;
  /// Changes this tensor itself, as `t_` does.
  void set_geometry(Geometry geometry) const { state_->geometry = std::move(geometry); }

 private:
  struct State {
    std::shared_ptr<Storage> storage;
    Geometry geometry;
    int64_t source;
    bool is_wrapped_number = false;
    bool is_detached = false;
    bool is_variable = false;
    std::shared_ptr<State> base;
    Value memory;  ///< as it was last read, if it is Tracked
  };

  void require_writable(Value value) const;

  std::shared_ptr<State> state_;
};

/// A new tensor that holds `value`. The strides must be dense; without them it is contiguous.
Tensor make_tensor(Value value);
Tensor make_tensor(Value value, Strides strides);

bool has_distinct_elements(const Geometry& window);

/// Whether writing one tensor may change the other.
bool may_overlap(const Tensor& a, const Tensor& b);

/// Refuses a source that shares only some memory with the tensor being written, which in eager is
/// an error or depends on the order of the writes.
void require_no_partial_overlap(const Tensor& written, const Tensor& source);

/// The shape with its sizes settled. Refuses negative ones, and more elements than can be
/// addressed.
Shape checked_shape(Shape shape);

/// An axis counted from either end, made non-negative. As in eager, rank 0 takes 0 and -1.
int64_t wrap_axis(int64_t dim, int64_t rank);
/// The same for a list, which keeps its order and may not name an axis twice.
Axes wrap_axes(const std::vector<int64_t>& dims, int64_t rank);

}  // namespace braid::ops
