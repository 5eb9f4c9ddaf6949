#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "schedule/place.h"
#include "schedule/products/micro_kernel.h"

// How a step multiplies. A plan holds what is chosen once, for a class of sizes: the algorithm, the
// kernels and the layouts. The blocks of one call follow from it by "schedule/products/blocking.h".

namespace braid::schedule {

/// The micro-kernels that multiply a block, and how they walk along the depth.
struct Multiplication {
  MicroKernel general;
  bool uses_general = true;              ///< false if `finishing` always does the whole depth
  std::optional<MicroKernel> few_rows;   ///< for the blocks that have exactly its rows
  std::optional<MicroKernel> finishing;  ///< for the last pass over the depth

  ir::Geometry taps;  ///< where a row of a has its contiguous runs
  ir::Size run;       ///< the elements of each
  ir::Size b_stride;  ///< from one k to the next; in the Dot form, from one column to the next
  ir::Size panel_stride;
  /// Each pass over the depth first copies its part of b into panels, in the thread's scratch.
  bool packs_b = false;
  bool transposes_b = false;  ///< as it does so. Its columns then lie `panel_stride / width` apart.
  /// From b's first element to just past its last, if it is read in place and may end in a panel.
  std::optional<ir::Size> ragged_b_length;
};

/// An epilogue so simple that the micro-kernel does it in registers, where its stores overlap the
/// arithmetic: at most a residual, a lower bound and an upper bound, in that order.
struct RegisterEpilogue {
  Place destination;              ///< the start of each row
  std::optional<Place> residual;  ///< likewise, along one axis
  double least;
  double greatest;
};

/// The elements of the result's dtype that one core's caches hold.
struct CacheSizes {
  int64_t l1 = 0;
  int64_t l2 = 0;
};

/// What scales each stretch of the depth, as ir::ProductLayout describes. All are contiguous.
struct StretchFactors {
  Place a_scales;
  Place a_terms;
  std::optional<Place> b_scales;
  Place b_terms;
};

/// An ir::Product, and the loop nest, if any, that consumes each block while it is in cache.
struct Product {
  ir::ProductLayout layout;
  Place a;
  Place b;
  std::optional<Place> bias;
  std::optional<StretchFactors> factors;
  BufferId result;

  ir::Size batches;
  ir::Size rows;  ///< of one batch
  ir::Size groups;
  ir::Size columns;  ///< of one group
  ir::Size depth;
  ir::Geometry a_batches;  ///< where each batch starts, from the operand's own start
  ir::Geometry b_batches;
  ir::Geometry a_rows;

  std::optional<Nest> epilogue;

  // `plan_products` chooses these.
  std::optional<RegisterEpilogue> in_registers;  ///< if set, it takes the place of the epilogue
  Multiplication multiplication;
  ir::Size tile_stride;  ///< between the rows of a block that is held in scratch
  CacheSizes caches;

  int64_t group_axis() const { return layout.batch_rank + layout.row_rank; }
  ir::Geometry row_axes() const { return a.geometry.axes(layout.batch_rank, group_axis()); }
  ir::Geometry depth_axes() const;
  /// All that it reads, apart from its epilogue.
  std::vector<Place> operands() const;
  const ir::Size& a_group_stride() const { return a.geometry.strides[group_axis()]; }
  const ir::Size& b_group_stride() const { return b.geometry.strides[layout.batch_rank]; }
};

/// Tasks take blocks of rows and columns.
struct PlainProduct {
  Product product;
  int64_t most_columns = 0;  ///< in a block
};

/// A 3x3 convolution as one product for each of Winograd's points. Tasks take rows of tiles.
struct WinogradProduct {
  Product direct;      ///< the same convolution; it has the epilogue, and redoes what is not finite
  Place filters;       ///< [points, panels, channels, width]
  ir::Geometry image;  ///< the result's [n, y, x], with the strides of the input
  ir::Size line_stride;  ///< of the input
  int64_t channels;
  Multiplication at_points;

  int64_t tile() const { return direct.layout.winograd_tile; }
  int64_t points() const { return (tile() + 2) * (tile() + 2); }
};

/// Attention. Tasks take blocks of whole rows through both products: the first's epilogue, a
/// softmax, makes the second's left operand. So the scores never exist whole.
struct ProductChain {
  Product scores;
  Product mix;
  /// If set, row r of the scores is masked out after column r % causal_period.
  std::optional<ir::Size> causal_period;
};

using ProductPlan = std::variant<PlainProduct, WinogradProduct, ProductChain>;

/// Where the operands of an ir::Product lie.
struct ProductPlaces {
  Place a;
  Place b;
  std::optional<Place> bias;
  std::optional<Place> winograd_b;
  std::optional<StretchFactors> factors;
};

/// The plan of one ir::Product, before any fusion. `result` is contiguous.
ProductPlan lower_product(const ir::ProductLayout& layout, const ProductPlaces& operands,
                          const Place& result);

/// In the order in which they run.
std::vector<Product*> products_of(ProductPlan& plan);
std::vector<const Product*> products_of(const ProductPlan& plan);

}  // namespace braid::schedule
