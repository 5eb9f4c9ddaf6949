#pragma once

#include "ops/table.h"

// The op table's contents, each function in the file of its name under families/.

namespace braid::ops {

void define_arithmetic(Table& table);
void define_logic(Table& table);
void define_math(Table& table);
void define_activations(Table& table);
void define_factories(Table& table);
void define_conversions(Table& table);
void define_views(Table& table);
void define_splits(Table& table);
void define_copies(Table& table);
void define_padding(Table& table);
void define_reductions(Table& table);
void define_statistics(Table& table);
void define_distances(Table& table);
void define_row_norms(Table& table);
void define_channel_norms(Table& table);
void define_products(Table& table);
void define_einsum(Table& table);
void define_attention(Table& table);
void define_gathers(Table& table);
void define_scatters(Table& table);
void define_selections(Table& table);
void define_embedding_bag(Table& table);
void define_sorting(Table& table);
void define_convolutions(Table& table);
void define_pools(Table& table);
void define_resizes(Table& table);
void define_grids(Table& table);
void define_spectrograms(Table& table);
void define_recurrent(Table& table);
void define_quantization(Table& table);
void define_autograd(Table& table);
void define_host(Table& table);
void define_uncompiled(Table& table);

}  // namespace braid::ops
