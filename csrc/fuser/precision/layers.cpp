#include "fuser/precision/layers.h"

#include <fmt/format.h>

#include "fuser/precision/quantization_ops.h"
#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using Form = Layer::Form;

struct Product {
  std::string_view ops;      ///< in aten, each between spaces
  std::string_view weights;  ///< their arguments, likewise
  Form form;
  std::optional<size_t> input;
};

constexpr auto kProducts = std::to_array<Product>({
    {" linear ", " weight ", Form::Rows, 0},
    {" mm matmul ", " mat2 other ", Form::Columns, 0},
    {" addmm ", " mat2 ", Form::Columns, 1},
    {" conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
     "_convolution _convolution_mode ",
     " weight ", Form::Filters, 0},
    {" embedding embedding_bag ", " weight ", Form::Table},
    {" lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell ",
     " params w_ih w_hh ", Form::Rows},
    {" _native_multi_head_attention _transformer_encoder_layer_fwd ",
     " qkv_weight proj_weight ffn_weight_1 ffn_weight_2 ", Form::Rows},
});

bool lists(std::string_view words, std::string_view word) {
  return words.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

/// Gives the node a list of its own, with a value for each element. Null if they are not known.
Node* own_list(Node* node, size_t operand) {
  Graph& graph = *node->owningGraph();
  const torch::jit::WithInsertPoint before(node);
  Value* list = node->input(operand);
  std::vector<Value*> elements;
  if (const std::optional<IValue> constant = runtime::constant_of(list)) {
    for (const IValue& element : constant->toListRef())
      elements.push_back(graph.insertConstant(element));
  } else if (list->node()->kind() == prim::ListConstruct && list->uses().size() == 1) {
    return list->node();
  } else {
    return nullptr;
  }
  Node* built = graph.insertNode(graph.createList(c10::TensorType::get(), elements));
  node->replaceInput(operand, built->output());
  return built;
}

void add_layers(Node* node, const Product& product, std::vector<Layer>& layers) {
  for (size_t operand = 0; operand < node->inputs().size(); ++operand) {
    if (!lists(product.weights, node->schema().arguments()[operand].name())) continue;
    if (is_tensor(node->input(operand))) {
      layers.push_back({node, product.form, operand, std::nullopt, product.input});
    } else if (const Node* list = own_list(node, operand)) {
      for (size_t element = 0; element < list->inputs().size(); ++element)
        layers.push_back({node, product.form, operand, element});
    }
  }
}

const Node* before_views_and_casts(const Value* value) {
  const Node* node = value->node();
  while (is_view(node) || node->kind() == aten::to) node = node->input(0)->node();
  return node;
}

std::string format_of(const at::Tensor& values, bool is_packed) {
  if (is_packed && values.scalar_type() == at::kByte) return "int4";
  return std::string(c10::getDtypeNames(values.scalar_type()).first);
}

std::string inputs_of(const Layer& layer, const Node* weight, const at::Tensor& values) {
  if (layer.form == Form::Table) return "indices";
  const Node* input =
      layer.input ? before_views_and_casts(layer.node->input(*layer.input)) : nullptr;
  if (input != nullptr && input->kind() == braid_op("through_bytes")) return "calibrated";
  if (input != nullptr && is_dequantize(input)) return "as the model says";
  const bool lowers = is_dequantize(weight) && *torch::jit::constant_as<bool>(weight->input(3));
  const bool is_depthwise = layer.form == Form::Filters && values.size(1) == 1;
  return lowers && !values.is_floating_point() && !is_depthwise ? "as they come" : "floats";
}

}  // namespace

Value* Layer::weight() const {
  return element ? node->input(operand)->node()->input(*element) : node->input(operand);
}

void Layer::set_weight(Value* weight) const {
  if (!element) {
    node->replaceInput(operand, weight);
    return;
  }
  Node* list = node->input(operand)->node();
  list->moveBefore(node);
  list->replaceInput(*element, weight);
}

std::vector<Layer> find_layers(Graph& graph) {
  std::vector<Layer> layers;
  walk(graph.block(), [&](Node* node) {
    if (!node->kind().is_aten() || node->maybeSchema() == nullptr) return;
    for (const Product& product : kProducts)
      if (lists(product.ops, node->kind().toUnqualString())) add_layers(node, product, layers);
  });
  return layers;
}

std::vector<LayerFormat> layer_formats(Graph& graph) {
  std::vector<LayerFormat> formats;
  bool has_lowered = false;
  const GraphPtr copy = graph.copy();
  for (const Layer& layer : find_layers(*copy)) {
    const Node* weight = before_views_and_casts(layer.weight());
    if (!is_dequantize(weight) && weight->kind() != prim::Constant) continue;
    const auto values =
        runtime::constant_of(is_dequantize(weight) ? weight->input(0) : weight->output());
    if (!values || !values->isTensor() || values->toTensor().dim() < 2) continue;
    has_lowered |= is_dequantize(weight) || !values->toTensor().is_floating_point();
    formats.push_back(
        {weight->output()->hasDebugName() ? weight->output()->debugNameBase() : "",
         format_of(values->toTensor(), weight->kind() == braid_op("dequantize_packed")),
         inputs_of(layer, weight, values->toTensor())});
  }
  return has_lowered ? formats : std::vector<LayerFormat>();
}

}  // namespace braid::fuser
