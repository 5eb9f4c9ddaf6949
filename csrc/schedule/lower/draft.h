#pragma once

#include <optional>
#include <unordered_map>

#include "schedule/schedule.h"

namespace braid::schedule {

/// Where a draft finds the values that it does not inline.
class Memory {
 public:
  virtual ~Memory() = default;
  /// Where the value already is, if it has been computed.
  virtual std::optional<Place> find(ir::Value value) const = 0;
  /// Any strided layout of the value, computed now if need be.
  virtual Place strided(ir::Value value) = 0;
  virtual Place contiguous(ir::Value value) = 0;
};

/// A nest in the making: values of one shape, inlined down to loads.
///
/// Indices are affine positions in a value. Where a reshape would make one non-affine, a loop is
/// split until it is not; if no split helps, the value is put in contiguous memory first.
class Draft {
 public:
  Draft(Memory& memory, const std::vector<ir::Value>& values);

  /// The expression for `values[i]`.
  ExprId root(size_t i) const { return roots_[i]; }
  /// Marks the loops over some axes as reduced, and folds `values[0]` over them.
  ExprId fold(Expr::Kind kind, ir::Op op, const ir::Axes& axes);
  /// The axes from outermost to innermost, as the loads would like them.
  ir::Axes preferred_order() const;

  /// A place of the values' shape, as seen from the loops.
  Access access_to(const Place& place) const;
  void store(ExprId value, const Place& place) {
    nest_.stores.push_back({nest_.add(access_to(place)), {value}});
  }
  /// Stores `values[0]` in a table, at the indices `values[1...]`.
  void scatter(const Place& table, const ir::Indexing& indexing, ir::Fold fold);

  const Nest& nest() const { return nest_; }
  Step finish() &&;

 private:
  ExprId lower(ir::Value value, const ir::Geometry& index);
  ExprId lower_anew(ir::Value value, const ir::Geometry& index);
  ExprId lower_gather(ir::Value value, const ir::Geometry& index);
  /// Goes on at `index` seen through `window`, or loads `value` from a contiguous copy.
  template <typename Next>
  ExprId through(const ir::Geometry& window, ir::Value value, const ir::Geometry& index, Next next);
  ExprId load(ir::DType dtype, BufferId buffer, const ir::Geometry& position, ExprId shift = kNone);
  ExprId position(const ir::Strides& strides, const ir::Size& offset);
  ExprId size(const ir::Size& size);
  ExprId table_shift(const Place& table, const ir::Indexing& indexing,
                     std::span<const ExprId> indices);
  ir::Geometry refined(ir::Geometry geometry) const;

  Memory& memory_;
  ir::Shape shape_;
  std::vector<ir::Split> splits_;
  bool stale_ = false;  ///< a loop was split, so lowering must start over
  Nest nest_;
  ir::Axes axis_of_loop_;
  std::vector<ExprId> roots_;
  ir::Origins origins_;
  std::unordered_map<Fingerprint, ExprId, Fingerprint::Hash> lowered_;
};

}  // namespace braid::schedule
