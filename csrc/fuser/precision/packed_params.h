#pragma once

// The weights inside the objects that torch.ao's quantised modules hold.

#include "fuser/precision/weight_formats.h"

namespace braid::fuser {

/// Of a quantised tensor. A matrix of signed bytes is packed.
StoredWeight stored_form(const at::Tensor& quantized);

struct LayerParams {
  at::Tensor weight;  ///< quantised, or else float32
  std::optional<at::Tensor> bias;
  std::map<std::string, IValue> window;  ///< a convolution's stride and so on, by name
};

/// `op` is that of the layer, such as "linear" or "conv_transpose2d".
LayerParams unpack_layer(const IValue& packed, const std::string& op);

/// The input's layer and the state's layer of a recurrent cell.
std::array<LayerParams, 2> unpack_cell(const IValue& packed);

/// The rows of a table, each followed by its scale and offset, as the row-wise ops take them.
at::Tensor unpack_table(const IValue& packed, bool has_nibbles);

}  // namespace braid::fuser
