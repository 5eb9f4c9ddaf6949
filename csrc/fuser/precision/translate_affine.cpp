#include "fuser/precision/translate_affine.h"

#include <limits>

#include "fuser/precision/constants.h"
#include "fuser/precision/emitter.h"

namespace braid::fuser {
namespace {

using Results = std::vector<Value*>;

std::string first_of(const Emitter& e, std::initializer_list<const char*> names) {
  const auto* found = std::ranges::find_if(names, [&](const char* name) { return e.has(name); });
  if (found == names.end()) throw Untranslated();
  return *found;
}

IntegerRange range_of(const Emitter& e) {
  const std::string dtype = first_of(e, {"dtype", "target_dtype", "output_dtype"});
  IntegerRange range = IntegerRange::of(e.constant(dtype).toScalarType());
  for (const auto& [name, bound] :
       {std::pair("quant_min", &range.least), std::pair("quant_max", &range.greatest)}) {
    if (!e.is_given(name)) continue;
    if (!e.constant(name).isInt()) throw Untranslated();
    *bound = e.constant(name).toInt();
  }
  return range;
}

/// The extent of torchao's blocks along each axis.
std::vector<Value*> block_of(const Emitter& e) {
  const Node* list = e["block_size"]->node();
  if (list->kind() == prim::ListConstruct) return e["block_size"]->node()->inputs().vec();
  return c10::fmap(e.constant("block_size").toIntVector(), [&](int64_t n) { return e.value(n); });
}

/// How many of them there are along each axis.
std::vector<Value*> count_blocks(const Emitter& e) {
  std::vector<Value*> counts;
  for (Value* extent : block_of(e))
    counts.push_back(e("floordiv", {e("size", {e["input"], std::ssize(counts)}), extent}));
  return counts;
}

Integers integers_of(const Emitter& e) {
  const auto factor = [&](const std::string& name, at::ScalarType dtype) {
    if (!e.is_given(name)) return e[name];
    Value* given = e.tensor(e[name], dtype);
    if (e.has("block_size")) return e("reshape", {given, e.list(count_blocks(e))});
    if (e.has("group_size"))
      return e("reshape", {given, e.list({e("size", {e["input"], 0}), e.value(-1)})});
    return name.ends_with('s') ? given : e("reshape", {given, std::vector<int64_t>()});
  };
  return {e["input"], factor(first_of(e, {"scale", "scales"}), at::kFloat),
          factor(first_of(e, {"zero_point", "zero_points"}), at::kInt),
          e.has("axis") ? e["axis"] : nullptr};
}

Results quantize(const Emitter& e) { return {e.quantize(e["input"], integers_of(e), range_of(e))}; }

Results dequantize(const Emitter& e) {
  Value* floats = e.dequantize(integers_of(e));
  const std::string dtype = first_of(e, {"out_dtype", "output_dtype"});
  return {e.is_given(dtype) ? e("to", {floats, e.constant(dtype)}) : floats};
}

/// The scales and zero points that fit the values along `axes`, and 0, into the range.
Results fit(const Emitter& e, Value* x, const std::vector<int64_t>& axes, bool is_symmetric,
            double least_scale) {
  const IntegerRange range = range_of(e);
  Value* low = e("clamp_max", {e("amin", {x, axes}), 0});
  Value* high = e("clamp_min", {e("amax", {x, axes}), 0});
  Value* spans = is_symmetric ? e("div", {e("maximum", {e("neg", {low}), high}), range.steps() / 2})
                              : e("div", {e("sub", {high, low}), range.steps()});
  Value* scales = e("clamp_min", {spans, least_scale});
  if (is_symmetric)
    return {scales, e("full_like", {scales, (range.greatest + range.least + 1) / 2})};
  Value* zero_points = e("rsub", {e("round", {e("div", {low, scales})}), range.least});
  return {scales, e("clamp", {zero_points, range.least, range.greatest})};
}

Results choose_for_tensor(const Emitter& e) {
  const Results found =
      fit(e, e("flatten", {e["input"]}), {0}, false, e.constant("eps").toDouble());
  return {e("to", {e("unsqueeze", {found[0], 0}), at::kDouble}),
          e("to", {e("unsqueeze", {found[1], 0}), at::kLong})};
}

Results choose_for_blocks(const Emitter& e) {
  const std::string mapping = e.constant("mapping_type").toStringRef();
  if (mapping != "SYMMETRIC" && mapping != "ASYMMETRIC") throw Untranslated();
  const std::vector<Value*> block = block_of(e);
  const std::vector<Value*> counts = count_blocks(e);
  std::vector<Value*> split;
  std::vector<int64_t> within;
  for (size_t axis = 0; axis < block.size(); ++axis) {
    split.insert(split.end(), {counts[axis], block[axis]});
    within.push_back(std::ssize(split) - 1);
  }
  const double least_scale =
      e.is_given("eps") ? e.constant("eps").toDouble() : std::numeric_limits<float>::min();
  Results found = fit(e, e("reshape", {e["input"], e.list(split)}), within, mapping == "SYMMETRIC",
                      least_scale);
  for (Value*& factor : found)
    if (!e.constant("keepdim").toBool()) factor = e("squeeze", {factor});
  const IValue usual = mapping == "SYMMETRIC" ? IValue() : IValue(at::kInt);
  const IValue dtype = e.is_given("zero_point_dtype") ? e.constant("zero_point_dtype") : usual;
  return {e.is_given("scale_dtype") ? e("to", {found[0], e.constant("scale_dtype")}) : found[0],
          dtype.isNone() ? found[1] : e("to", {found[1], dtype})};
}

using Translation = Results (*)(const Emitter&);

Translation translation_of(const Node* node) {
  const std::string_view kind = node->kind().toQualString();
  if (!kind.starts_with("quantized_decomposed::") && !kind.starts_with("torchao::")) return nullptr;
  const std::string_view name = node->kind().toUnqualString();
  if (name.starts_with("quantize_per_") || name == "quantize_affine") return quantize;
  if (name.starts_with("dequantize_per_") || name == "dequantize_affine") return dequantize;
  if (name == "choose_qparams") return choose_for_tensor;
  return name == "choose_qparams_affine" ? choose_for_blocks : nullptr;
}

}  // namespace

void translate_affine_ops(Graph& graph) {
  std::vector<Node*> nodes;
  walk(graph.block(), [&](Node* node) {
    if (translation_of(node) != nullptr) nodes.push_back(node);
  });
  for (Node* node : nodes) {
    Results results;
    try_to_translate(node, [&](const Emitter& e) { results = translation_of(node)(e); });
    for (size_t i = 0; i < results.size(); ++i) node->output(i)->replaceAllUsesWith(results[i]);
    if (!results.empty()) node->destroy();
  }
  if (nodes.empty()) return;
  remove_unused(graph.block(), [](const Node* node) {
    return is_one_of(node, {prim::ListConstruct, aten::floordiv}) ||
           (node->kind() == aten::size && node->input(0)->node()->kind() == prim::Constant);
  });
}

}  // namespace braid::fuser
