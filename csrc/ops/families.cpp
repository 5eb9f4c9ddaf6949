#include "ops/families.h"

namespace braid::ops {
namespace {

Table build_table() {
  Table table;
  define_arithmetic(table);
  define_logic(table);
  define_math(table);
  define_activations(table);
  define_factories(table);
  define_conversions(table);
  define_views(table);
  define_splits(table);
  define_copies(table);
  define_padding(table);
  define_reductions(table);
  define_statistics(table);
  define_distances(table);
  define_row_norms(table);
  define_channel_norms(table);
  define_products(table);
  define_einsum(table);
  define_attention(table);
  define_gathers(table);
  define_scatters(table);
  define_selections(table);
  define_embedding_bag(table);
  define_sorting(table);
  define_convolutions(table);
  define_pools(table);
  define_resizes(table);
  define_grids(table);
  define_spectrograms(table);
  define_recurrent(table);
  define_quantization(table);
  define_autograd(table);
  define_host(table);
  define_uncompiled(table);
  return table;
}

}  // namespace

const Table& op_table() {
  // Never destroyed, because other threads may still be making plans at exit.
  static const Table* const table = new Table(build_table());
  return *table;
}

}  // namespace braid::ops
