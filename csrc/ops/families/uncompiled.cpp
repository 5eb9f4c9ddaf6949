#include "ops/families.h"

// Ops that stay outside groups, and whose schemas leave out something that the partitioner must
// know before it moves other nodes past them.

namespace braid::ops {

void define_uncompiled(Table& table) {
  table
      .describe(
          "atleast_1d atleast_2d atleast_3d cartesian_prod sum_to_size to_dense dequantize "
          "conj_physical lift set_ set_data flatten_dense_tensors unflatten_dense_tensors")
      .aliasing(Aliasing::Undeclared);
  table.describe("prim::Print").aliasing(Aliasing::OnlyReads);
  table.describe("prim::PythonOp prim::CallFunction prim::CallMethod prim::awaitable_wait wait")
      .aliasing(Aliasing::Unknown);

  table.describe("prim::Enter prim::Exit").aliasing(Aliasing::Unknown).effect(Effect::ChangesMode);
  table.describe("set_grad_enabled").effect(Effect::ChangesMode);
  table.describe("braid::random_bits").effect(Effect::Random);

  // nn.TransformerEncoder turns to nested tensors only when it is given a padding mask.
  table.describe("_nested_tensor_from_mask _nested_tensor_from_mask_left_aligned to_padded_tensor")
      .is_rare();
  // Graph libraries test each argument for every sparse layout.
  table
      .describe(
          "indices crow_indices col_indices ccol_indices row_indices coalesce _coalesced_ "
          "_sparse_mm "
          "sparse_coo_tensor sparse_csr_tensor sparse_csc_tensor to_sparse_csr")
      .is_rare();
}

}  // namespace braid::ops
