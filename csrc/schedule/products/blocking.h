#pragma once

#include "ir/sizes/binding.h"
#include "schedule/products/product_plan.h"

// How one call's products are cut into tasks. These are pure functions of the call's sizes. They
// allocate nothing, and are cheap enough to run on every call.

namespace braid::schedule {

/// The sizes of one call, or else a plan's typical sizes.
class SizeValues {
 public:
  SizeValues(const ir::Binding& call) : call_(&call) {}  // NOLINT(google-explicit-constructor)
  static SizeValues typical() { return {}; }

  /// Of an extent of a product, which is never empty.
  int64_t operator[](const ir::Size& size) const {
    return call_ != nullptr ? (*call_)[size] : std::max<int64_t>(size.typical(), 1);
  }

 private:
  SizeValues() = default;

  const ir::Binding* call_ = nullptr;
};

/// One pass over a block takes so many whole taps, or so much of one tap's run.
struct DepthCut {
  int64_t taps;
  int64_t run;
};

struct PlainBlocks {
  int64_t rows;  ///< of a task
  int64_t columns;
  DepthCut depth;
  int64_t down;  ///< the blocks of one batch and group
  int64_t across;
  bool rows_outermost;  ///< in the order of the tasks
  int64_t tasks;
};

struct WinogradBlocks {
  int64_t tiles_down;  ///< in one image
  int64_t tiles_across;
  int64_t tile_rows;  ///< of a task
  int64_t columns;
  DepthCut depth;  ///< of the product at each point
  DepthCut direct_depth;
  int64_t column_blocks;
  int64_t tasks;
};

struct ChainBlocks {
  int64_t rows;  ///< of a task
  DepthCut scores_depth;
  DepthCut mix_depth;
  int64_t down;  ///< the blocks of one batch
  int64_t tasks;
};

PlainBlocks blocks_of(const PlainProduct& plan, SizeValues sizes, int64_t threads);
WinogradBlocks blocks_of(const WinogradProduct& plan, SizeValues sizes, int64_t threads);
ChainBlocks blocks_of(const ProductChain& plan, SizeValues sizes, int64_t threads);

/// Whether so few rows use no element of a packed b again from cache, so that reading b takes the
/// time.
bool streams_b(const MicroKernel& kernel, int64_t rows);

/// Roughly how many cycles one thread takes over the direct product and its epilogue.
int64_t estimate_cycles(const Product& product, const ir::Binding& sizes);

// What a plan must allow for, over all of its calls.

/// The columns of the widest block that is worth taking.
int64_t widest_block(const Product& product);
bool may_need_several_passes(const Product& product);

}  // namespace braid::schedule
