#pragma once

// Where a graph's weights meet their products.

#include <braid/options.h>

#include "fuser/graphs.h"

namespace braid::fuser {

/// One weight, as one node uses it.
struct Layer {
  enum class Form : uint8_t {
    Rows,     ///< [outputs, inputs], as in a linear layer
    Columns,  ///< [inputs, outputs]
    Filters,  ///< of a convolution
    Table,    ///< whose rows are looked up
  };

  Node* node;
  Form form;
  size_t operand;                 ///< the node's input that is the weight, or is a list with it
  std::optional<size_t> element;  ///< of that list
  std::optional<size_t> input;    ///< the one that it multiplies, unless that is inside the op

  Value* weight() const;
  void set_weight(Value* weight) const;
};

/// In program order. A constant list of weights is first written out as a list of constants.
std::vector<Layer> find_layers(Graph& graph);

/// What `explain` says of a layer.
struct LayerFormat {
  std::string name;
  std::string weights;  ///< such as "int8"
  std::string inputs;   ///< "float32", "as they come", "calibrated" or "as the model says"
};

/// Of the layers with constant weights in a graph without groups; none if all are floats.
BRAID_API std::vector<LayerFormat> layer_formats(Graph& graph);

}  // namespace braid::fuser
