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
void define_row_norms(Table& table);

}  // namespace braid::ops
