#include "fuser/precision/quantized_layers.h"

#include "fuser/precision/packed_params.h"

namespace braid::fuser {
namespace {

// Eager lets no scale of a dynamic layer's input be smaller.
constexpr double kLeastDynamicScale = 6.1e-5;

IValue known(Constants& constants, const Value* value) {
  const std::optional<IValue> found = constants[value];
  if (!found) throw Untranslated();
  return *found;
}

Value* weight_of(const Emitter& e, const LayerParams& params, bool lowers_products) {
  if (!params.weight.is_quantized()) return e.value(params.weight);
  return stored_form(params.weight).insert(e.graph(), lowers_products);
}

std::vector<Value*> results_of(Value* result) {
  Node* tuple = result->node();
  if (tuple->kind() != prim::TupleConstruct) return {result};
  std::vector<Value*> results = tuple->inputs().vec();
  tuple->destroy();
  return results;
}

}  // namespace

bool is_prepack(const Node* node) {
  const std::string_view kind = node->kind().toQualString();
  return kind == "quantized::linear_prepack" ||
         (kind.starts_with("quantized::conv") && kind.ends_with("prepack"));
}

Value* packed_layer(const Emitter& e, const std::string& op, Value* x, Constants& constants,
                    const std::function<Value*(Value*)>& floats) {
  if (op != "linear" && (!op.starts_with("conv") || !op.ends_with('d'))) throw Untranslated();
  Value* packed = e.node()->input(e.has("qaccum") ? 2 : 1);
  std::map<std::string, Value*> window;
  Emitter::Arguments arguments{x};
  if (Node* prepack = packed->node(); is_prepack(prepack)) {
    arguments.insert(arguments.end(), {floats(prepack->input(0)), prepack->input(1)});
    for (size_t i = 2; i < prepack->inputs().size(); ++i)
      window[prepack->schema().arguments()[i].name()] = prepack->input(i);
  } else {
    const LayerParams params = unpack_layer(known(constants, packed), op);
    arguments.insert(arguments.end(), {weight_of(e, params, false), e.value(params.bias)});
    for (const auto& [name, numbers] : params.window) window[name] = e.value(numbers);
  }
  if (!op.starts_with("conv_transpose")) window.erase("output_padding");
  Emitter::Arguments keywords;
  for (const auto& [name, value] : window) keywords.emplace_back(name, value);
  Value* result = e(op, arguments, keywords);
  if (op == "linear" || op.ends_with("1d")) return result;
  const auto format =
      op.ends_with("2d") ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::ChannelsLast3d;
  return e("contiguous", {result}, {{"memory_format", format}});
}

Value* as_eager_rounds(const Emitter& e) {
  Value* x = e.node()->input(0);
  if (!e.has("reduce_range")) return x;
  const int steps = e.constant("reduce_range").toBool() ? INT8_MAX : UINT8_MAX;
  Value* low = e("clamp_max", {e("amin", {x}), 0});
  Value* step = e("div", {e("sub", {e("clamp_min", {e("amax", {x}), 0}), low}), steps});
  Value* zero_point = e("nan_to_num", {e("round", {e("div", {e("neg", {low}), step})})});
  Integers bytes{nullptr, e("clamp_min", {step, kLeastDynamicScale}),
                 e("to", {zero_point, at::kInt})};
  bytes.values = e.quantize(x, bytes, IntegerRange::of(at::kByte));
  return e.dequantize(bytes);
}

// Eager finds one range for each step's state. That is inside the op, so here each row has its own.
std::vector<Value*> recurrent_layers(const Emitter& e, Constants& constants) {
  std::string op = std::string(e.node()->kind().toUnqualString()).substr(strlen("quantized_"));
  if (!e.has("params")) {
    op.resize(op.size() - strlen("_dynamic"));
    const LayerParams ih = unpack_layer(known(constants, e["w_ih"]), "linear");
    const LayerParams hh = unpack_layer(known(constants, e["w_hh"]), "linear");
    return results_of(e(op, {e["input"], e["hx"], weight_of(e, ih, true), weight_of(e, hh, true),
                             e.value(ih.bias), e.value(hh.bias)}));
  }
  if (!e.has("input") || e.node()->schema().overload_name().ends_with("legacy"))
    throw Untranslated();
  std::vector<Value*> params;
  const IValue cells = known(constants, e["params"]);
  for (const IValue& cell : cells.toListRef()) {
    const auto [ih, hh] = unpack_cell(cell);
    params.insert(params.end(), {weight_of(e, ih, true), weight_of(e, hh, true)});
    if (!e.constant("has_biases").toBool()) continue;
    if (!ih.bias || !hh.bias) throw Untranslated();
    params.insert(params.end(), {e.value(*ih.bias), e.value(*hh.bias)});
  }
  return results_of(e(op, {e["input"], e["hx"], e.list(params), e["has_biases"], e["num_layers"],
                           e["dropout"], e["train"], e["bidirectional"], e["batch_first"]}));
}

Value* look_up(const Emitter& e, Constants& constants) {
  const std::string_view name = e.node()->kind().toUnqualString();
  const bool has_nibbles = name.find("4bit") != std::string_view::npos;
  if (!e.has("indices") || name.find("2bit") != std::string_view::npos ||
      e.constant("pruned_weights").toBool()) {
    throw Untranslated();
  }
  Value* table = is_tensor(e["weight"])
                     ? e["weight"]
                     : e.value(unpack_table(known(constants, e["weight"]), has_nibbles));
  Value* indices = e("flatten", {e["indices"]});
  Value* rows = e(
      has_nibbles ? "quantized::embedding_bag_4bit_unpack" : "quantized::embedding_bag_byte_unpack",
      {e("index_select", {table, 0, indices})});
  if (!e.is_given("offsets")) {
    if (e.is_given("per_sample_weights"))
      rows = e("mul", {rows, e("reshape", {e["per_sample_weights"], std::vector<int64_t>{-1, 1}})});
    rows = e("unflatten", {rows, 0, e("size", {e["indices"]})});
    return e.has("offsets") ? e("sum", {rows, std::vector<int64_t>{1}}) : rows;
  }
  // Eager sums, whatever the mode.
  Value* places = e("arange", {e("numel", {indices})});
  return results_of(
      e("embedding_bag", {rows, places, e("to", {e["offsets"], at::kLong}), false, 0, false,
                          e["per_sample_weights"], e["include_last_offset"]}))[0];
}

}  // namespace braid::fuser
