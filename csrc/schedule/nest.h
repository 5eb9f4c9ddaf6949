#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "ir/graph.h"

namespace braid::schedule {

using BufferId = int32_t;
using ExprId = int32_t;
constexpr int32_t kNone = -1;

/// A load or a store, in vector instructions: its address and its move.
constexpr int64_t kMemoryCost = 2;

struct Loop {
  /// A caller runs any range of the flattened rows by any range of the flattened columns. Reduced
  /// loops always run whole.
  enum class Kind : uint8_t { Row, Column, Reduced };

  ir::Size extent;  ///< a reduced loop always runs; any other may be empty in some calls
  Kind kind = Kind::Row;

  bool is_reduced() const { return kind == Kind::Reduced; }
};

/// An element position that is affine in the loops. No kernel divides to find an address.
struct Access {
  BufferId buffer;  ///< kNone if the position itself is the value wanted
  ir::Strides strides;
  ir::Size offset = 0;
  /// This many neighbouring elements move together for each lane, and are shuffled apart.
  int64_t group = 1;

  /// Whether the position changes along a loop.
  bool follows(int64_t loop) const { return !same(strides[loop], 0); }
  /// The first loop along which it has this stride, or kNone.
  int64_t loop_with_stride(int64_t stride) const;
  bool operator==(const Access& other) const;
};

struct Expr {
  enum class Kind : uint8_t {
    Literal,
    Position,  ///< of the access, as int64
    Load,      ///< at the access, plus operands[0] elements if there is one
    Apply,
    Reduce,  ///< operands[0] folded over all the reduced loops
    Scan,    ///< ...or over their iterations so far
  };

  Kind kind;
  ir::DType dtype;
  ir::Op op{};
  std::vector<ExprId> operands;
  int32_t access = kNone;
  int64_t member = 0;  ///< within the access's group
  ir::Scalar literal;

  /// Roughly, in vector instructions.
  int64_t cost() const {
    return kind == Kind::Apply ? ir::traits(op).cost : kind == Kind::Literal ? 0 : kMemoryCost;
  }
  bool is_indirect() const { return kind == Kind::Load && !operands.empty(); }
  bool is_fold() const { return kind == Kind::Reduce || kind == Kind::Scan; }
};

struct Store {
  int32_t access;
  std::vector<ExprId> values;  ///< one for each member of the access's group
  ExprId shift = kNone;        ///< elements to add to the position
  ir::Fold fold;
};

/// How a nest maps onto vector registers.
struct Vectorization {
  int64_t loop = kNone;
  int64_t lanes = 1;
  /// A main loop steps by this many vectors, unless it is 0. A masked loop does the rest.
  int64_t unroll = 0;
  bool wide_folds = false;   ///< float32 sums and products are so long that they run in float64
  std::vector<ExprId> kept;  ///< saved in a row of scratch by one pass, for the later ones
  ir::Size kept_bytes = 0;   ///< of one such row
  bool transposes = false;   ///< an access runs along the last row loop, so tasks are narrow
  int64_t cost = 0;          ///< roughly, instructions for one vector

  int64_t step() const { return lanes * std::max<int64_t>(unroll, 1); }
};

/// A perfect loop nest around a DAG of expressions. Every load of an iteration precedes its stores.
struct Nest {
  std::vector<Loop> loops;
  std::vector<Access> accesses;
  std::vector<Expr> exprs;  ///< operands come first
  std::vector<Store> stores;
  Vectorization vector;

  int64_t rank() const { return std::ssize(loops); }
  ir::Shape extents() const;
  ir::Size iterations() const;
  /// The product of the extents of one kind of loop.
  ir::Size extent_of(Loop::Kind kind) const;
  ir::Geometry geometry(const Access& access) const {
    return {extents(), access.strides, access.offset};
  }
  /// How many distinct elements an access meets, if it does not overlap itself.
  ir::Size footprint(const Access& access) const;

  bool reduces() const;
  /// Holds a scan or a scatter, whose iterations must keep their order.
  bool is_ordered() const;
  bool scatters() const { return stores.front().shift != kNone; }
  bool loads(BufferId buffer) const;
  /// Roughly, vector instructions for one iteration.
  int64_t cost() const;

  /// Both return the index of an equal entry if there is one.
  int32_t add(const Access& access);
  ExprId add(const Expr& expr);

  void erase_loop(int64_t loop);
  void split_loop(const ir::Split& split);
  void reorder_loops(const ir::Axes& order);
  /// Drops loops of extent 1, and joins neighbours of one kind that every access sees as one.
  void coalesce_loops();
  /// Drops the expressions and accesses that no store needs.
  void prune();
};

/// The loops from outermost to innermost as the memory is laid out, larger accesses having the
/// first say.
ir::Axes memory_order(const Nest& nest);

/// Copies `source`'s expressions and stores into `target`, which has the same loops. `resolve` may
/// return the expression that stands for a load; it is kNone otherwise.
void append(Nest& target, const Nest& source,
            const std::function<ExprId(const Expr&)>& resolve = {});

/// A nest that stores `from`'s elements at `to`, over the given extents.
Nest copy_nest(const ir::Shape& extents, ir::DType dtype, const Access& from, const Access& to);

}  // namespace braid::schedule
