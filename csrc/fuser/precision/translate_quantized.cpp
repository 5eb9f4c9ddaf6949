#include "fuser/precision/translate_quantized.h"

#include <sstream>

#include "fuser/partition/aliases.h"
#include "fuser/partition/normalize.h"
#include "fuser/precision/emitter.h"
#include "fuser/precision/packed_params.h"
#include "fuser/precision/quantized_layers.h"
#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

/// The float op that a quantised one is, and that op's arguments: by name, or as literals.
const std::map<std::string, std::string, std::less<>> kFloatOps{
    {"add", "add qa qb"},
    {"mul", "mul qa qb"},
    {"matmul", "matmul qa qb"},
    {"cat", "cat qx dim"},
    {"sigmoid", "sigmoid qx"},
    {"hardswish", "hardswish input"},
    {"relu6", "relu6 qx"},
    {"clamp", "clamp qx min max"},
    {"threshold", "threshold qx threshold value"},
    {"leaky_relu", "leaky_relu qx negative_slope"},
    {"prelu", "prelu qx weight"},
    {"elu", "elu self alpha scale input_scale"},
    {"celu", "celu self alpha"},
    {"softmax", "softmax qx dim"},
    {"max_pool1d", "max_pool1d qx kernel_size stride padding dilation ceil_mode"},
    {"max_pool2d", "max_pool2d qx kernel_size stride padding dilation ceil_mode"},
    {"layer_norm", "layer_norm input normalized_shape weight bias eps"},
    {"group_norm", "group_norm input num_groups weight bias eps"},
    {"instance_norm", "instance_norm input weight bias None None True 0.0 eps False"},
    {"batch_norm", "batch_norm qx weight bias mean var False 0.0 eps False"},
};

const std::map<std::string, IValue, std::less<>> kLiterals{
    {"None", {}}, {"True", true}, {"False", false}, {"0.0", 0.0}};

/// Ops of aten that compute on a quantised tensor, and give the result its scale.
const std::set<std::string, std::less<>> kKeepScale{"relu",
                                                    "relu6",
                                                    "hardtanh",
                                                    "clamp",
                                                    "threshold",
                                                    "leaky_relu",
                                                    "gelu",
                                                    "max_pool1d",
                                                    "max_pool2d",
                                                    "max_pool3d",
                                                    "avg_pool2d",
                                                    "avg_pool3d",
                                                    "adaptive_avg_pool2d",
                                                    "adaptive_avg_pool3d",
                                                    "mean",
                                                    "cat",
                                                    "stack",
                                                    "pad",
                                                    "constant_pad_nd",
                                                    "upsample_nearest1d",
                                                    "upsample_nearest2d",
                                                    "upsample_nearest3d",
                                                    "upsample_bilinear2d"};

/// Those that have a scale of their own, by the range of their results.
const std::map<std::string, std::pair<double, double>, std::less<>> kBounded{
    {"sigmoid", {0, 1}}, {"hardsigmoid", {0, 1}}, {"tanh", {-1, 1}}};

/// Beside views: those that only move elements, and so work on the bytes.
const std::set<std::string, std::less<>> kRearrange{
    "reshape",       "flatten",          "contiguous",     "clone",  "chunk",
    "split",         "split_with_sizes", "unbind",         "repeat", "index_select",
    "pixel_shuffle", "pixel_unshuffle",  "channel_shuffle"};

bool is_in(std::string_view space, const Node* node) {
  return std::string_view(node->kind().toQualString()).starts_with(space);
}

bool remove_suffix(std::string& name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return false;
  name.resize(name.size() - suffix.size());
  return true;
}

/// A quantised tensor, or a list of them with one scale.
struct Held : Integers {
  IntegerRange range;
};

class Translator {
 public:
  Translator(Graph& graph, const Constants::Source& attribute)
      : graph_(graph),
        constants_([](const Node* node) { return node->kind() == prim::ListConstruct; },
                   attribute) {}

  /// False if a copy of a quantised tensor could be told from its original.
  bool run() {
    std::vector<Node*> nodes;
    walk(graph_.block(), [&](Node* node) { nodes.push_back(node); });
    for (Node* node : nodes) try_to_translate(node, [&](const Emitter& e) { translate(e); });
    remove_unused(graph_.block(), [&](const Node* node) {
      return replaced_.contains(node) || is_prepack(node) ||
             is_one_of(node, {prim::GetAttr, prim::ListConstruct, aten::Float, aten::Int});
    });
    return restore_other_uses();
  }

 private:
  void translate(const Emitter& e) {
    Node* node = e.node();
    const std::string name = node->kind().toUnqualString();
    if (is_in("quantized::", node)) return translate_quantized(e, name);
    if (name == "quantize_per_tensor" || name == "quantize_per_channel") return quantize(e);
    if (name == "quantized_lstm" || name == "quantized_gru")
      return replace(node, recurrent_layers(e, constants_));
    if (node->inputs().empty() || !is_held(node->input(0))) return;
    const Held& x = held(node->input(0));
    if (name == "dequantize" && is_tensor(node->input(0))) return replace(node, {e.dequantize(x)});
    if (name == "int_repr") return replace(node, {e("clone", {x.values})});
    if (name == "is_quantized") return replace(node, {e.value(true)});
    if (name == "q_scale") return replace(node, {e("Float", {x.scales})});
    if (name == "q_zero_point") return replace(node, {e("Int", {x.zero_points})});
    if (is_one_of(node,
                  {aten::size, aten::dim, aten::numel, aten::len, aten::stride, prim::device}))
      return void(on_bytes_.insert(node));
    if (x.axis != nullptr) return;
    if (rearranges(e, name)) {
      on_bytes_.insert(node);
      for (Value* output : node->outputs()) hold(output, x);
    } else if (node->kind().is_aten()) {
      compute(e, name, x);
    }
  }

  bool rearranges(const Emitter& e, const std::string& name) const {
    const Node* node = e.node();
    if (!is_tensor(node->input(0)) && !held_.contains(node->input(0))) return false;
    if (name.starts_with("dropout")) return !e.constant("train").toBool();
    return is_view(node) || kRearrange.contains(name) ||
           is_one_of(node, {prim::ListUnpack, aten::__getitem__});
  }

  /// A list that is built from quantised tensors counts as its first.
  bool is_held(const Value* value) const {
    const Node* maker = value->node();
    if (maker->kind() != prim::ListConstruct || maker->inputs().empty())
      return held_.contains(value);
    return value->uses().size() == 1 && held_.contains(maker->input(0));
  }

  const Held& held(const Value* value) const {
    if (!is_held(value)) throw Untranslated();
    return held_.at(held_.contains(value) ? value : value->node()->input(0));
  }

  void hold(Value* bytes, Held like) {
    like.values = bytes;
    held_.emplace(bytes, like);
  }

  void replace(Node* node, const std::vector<Value*>& results) {
    for (size_t i = 0; i < results.size(); ++i) node->output(i)->replaceAllUsesWith(results[i]);
    replaced_.insert(node);
  }

  /// A quantised tensor, or a list of them, in float32.
  Value* floats(const Emitter& e, Value* x) const {
    if (x->node()->kind() == prim::ListConstruct)
      return e.list(c10::fmap(x->node()->inputs(), [&](Value* each) { return floats(e, each); }));
    if (!is_tensor(x)) throw Untranslated();
    if (held_.contains(x)) return e.dequantize(held_.at(x));
    const std::optional<at::Tensor> constant = torch::jit::constant_as<at::Tensor>(x);
    if (constant && constant->is_quantized()) return stored_form(*constant).insert(graph_, false);
    return e("dequantize", {x});
  }

  /// The node's result is `x`, in the scale of `like`.
  void finish(const Emitter& e, Value* x, const Held& like, Value* in_place = nullptr) {
    Value* bytes = e.quantize(x, like, like.range);
    if (in_place != nullptr) {
      bytes = e("copy_", {in_place, bytes});
    }
    hold(bytes, like);
    replace(e.node(), {bytes});
  }

  void quantize(const Emitter& e) {
    const at::ScalarType dtype = e.constant("dtype").toScalarType();
    if (!is_tensor(e["self"]) || (dtype != at::kQUInt8 && dtype != at::kQInt8)) return;
    const bool by_channel = e.has("axis");
    const Integers like{nullptr, e.tensor(e[by_channel ? "scales" : "scale"], at::kDouble),
                        e.tensor(e[by_channel ? "zero_points" : "zero_point"], at::kInt),
                        by_channel ? e["axis"] : nullptr};
    finish(e, e["self"], {like, IntegerRange::of(c10::toUnderlying(dtype))});
  }

  /// An op of aten, whose first operand is `x`.
  void compute(const Emitter& e, std::string name, Held x) {
    Node* node = e.node();
    const bool in_place = remove_suffix(name, "_");
    if (const auto bounds = kBounded.find(name); bounds != kBounded.end()) {
      const auto [low, high] = bounds->second;
      x.scales = e.tensor(e.value((high - low) / (x.range.steps() + 1)), at::kDouble);
      x.zero_points = e.tensor(e.value(x.range.least + (low < 0 ? 128 : 0)), at::kInt);
      if (in_place) throw Untranslated();
    } else if (!kKeepScale.contains(name) || (!in_place && node->schema().is_mutable())) {
      return;
    }
    Emitter::Arguments arguments(node->inputs().begin(), node->inputs().end());
    Emitter::Arguments keywords;
    arguments[0] = floats(e, node->input(0));
    for (size_t i = arguments.size(); node->schema().arguments()[--i].kwarg_only();
         arguments.pop_back())
      keywords.emplace_back(node->schema().arguments()[i].name(), node->input(i));
    finish(e, e(name, arguments, keywords), x, in_place ? node->input(0) : nullptr);
  }

  void translate_quantized(const Emitter& e, std::string name) {
    Node* node = e.node();
    if (is_prepack(node) || node->schema().is_mutable()) return;
    if (name.starts_with("embedding")) return replace(node, {look_up(e, constants_)});
    if (name.ends_with("_cell_dynamic")) return replace(node, recurrent_layers(e, constants_));
    const bool is_dynamic = remove_suffix(name, "_dynamic_fp16") || remove_suffix(name, "_dynamic");
    const bool has_relu = !name.ends_with("leaky_relu") && remove_suffix(name, "_relu");
    const auto activate = [&](Value* x) { return has_relu ? e("relu", {x}) : x; };
    const auto layer = [&](Value* x) {
      return packed_layer(e, name, x, constants_, [&](Value* weight) { return floats(e, weight); });
    };
    if (is_dynamic) return replace(node, {activate(layer(as_eager_rounds(e)))});
    if (e.has("b")) return with_number(e, name.starts_with("add"), has_relu);
    if (name == "dropout" && !e.constant("training").toBool())
      return finish(e, floats(e, e["self"]), held(e["self"]));

    const bool adds = name.starts_with("conv") && remove_suffix(name, "_add");
    Value* result = nullptr;
    if (name == "linear" || name.starts_with("conv")) {
      result = layer(floats(e, node->input(0)));
      if (adds) result = e("add", {result, floats(e, e["qaccum"])});
    } else {
      result = call_float_op(e, name.starts_with("batch_norm") ? "batch_norm" : name);
    }
    const bool in_place = e.has("inplace") && e.constant("inplace").toBool();
    const Held like = scale_of_result(e, name);
    if (in_place && like.scales != held(node->input(0)).scales) throw Untranslated();
    finish(e, activate(result), like, in_place ? node->input(0) : nullptr);
  }

  Value* call_float_op(const Emitter& e, const std::string& name) const {
    const auto form = kFloatOps.find(name);
    if (form == kFloatOps.end()) throw Untranslated();
    std::istringstream words(form->second);
    std::string op;
    words >> op;
    Emitter::Arguments arguments;
    for (std::string word; words >> word;) {
      const bool is_quantized = arguments.empty() || word == "qb" || (op == "prelu");
      arguments.emplace_back(kLiterals.contains(word) ? e.value(kLiterals.at(word))
                             : is_quantized           ? floats(e, e[word])
                                                      : e[word]);
    }
    return e(op, arguments);
  }

  Held scale_of_result(const Emitter& e, const std::string& name) const {
    Value* first = e.node()->input(0);
    // Layers take only unsigned bytes, so they need not know where their input came from.
    const bool is_layer = name == "linear" || name.starts_with("conv");
    Held like = is_layer && !is_held(first) ? Held{{}, IntegerRange::of(at::kByte)} : held(first);
    for (const auto& [scale, zero_point] : {std::pair("output_scale", "output_zero_point"),
                                            {"Y_scale_i", "Y_zero_point_i"},
                                            {"scale", "zero_point"}}) {
      if (!e.has(zero_point)) continue;
      if (e.is_given(scale)) like.scales = e.tensor(e[scale], at::kDouble);
      if (e.is_given(zero_point)) like.zero_points = e.tensor(e[zero_point], at::kInt);
    }
    return like;
  }

  /// These choose the scale of their result, so that the range still holds every value.
  void with_number(const Emitter& e, bool adds, bool has_relu) {
    Held like = held(e["qa"]);
    const auto [dtype, least, greatest] = like.range;
    Value* x = floats(e, e["qa"]);
    Value* number = e("to", {e.tensor(e["b"], at::kDouble), at::kDouble});
    if (adds) {
      Value* steps = e("round", {e("div", {number, like.scales})});
      x = e("add", {x, e("mul", {steps, like.scales})});
      Value* moved = e("sub", {like.zero_points, steps});
      Value* span = e("sub", {e("clamp_min", {moved, greatest}), e("clamp_max", {moved, least})});
      like.scales = e("mul", {like.scales, e("div", {span, like.range.steps()})});
      like.zero_points = e("to", {e("clamp", {moved, least, greatest}), at::kInt});
    } else {
      x = e("mul", {x, number});
      Value* mirrored = e("rsub", {like.zero_points, least + greatest});
      Value* is_zero = e("eq", {number, 0});
      like.scales = e("masked_fill", {e("mul", {like.scales, e("abs", {number})}), is_zero, 1});
      like.zero_points =
          e("masked_fill",
            {e("where", {e("lt", {number, 0}), mirrored, like.zero_points}), is_zero, 0});
    }
    finish(e, has_relu ? e("relu", {x}) : x, like);
  }

  /// Gives a quantised copy to each user that expects a quantised tensor.
  bool restore_other_uses() {
    std::vector<std::pair<Value*, Held>> in_order;
    walk(graph_.block(), [&](Node* node) {
      for (Value* output : node->outputs())
        if (held_.contains(output)) in_order.emplace_back(output, held_.at(output));
    });
    std::vector<std::pair<Value*, Value*>> copies;
    for (const auto& [bytes, x] : in_order) {
      for (const auto& [user, offset] : torch::jit::use_list(bytes->uses())) {
        if (takes_bytes(user, offset)) continue;
        if (!is_tensor(bytes)) return false;
        const Emitter e(user);
        Value* copy =
            x.axis != nullptr
                ? e("_make_per_channel_quantized_tensor", {bytes, x.scales, x.zero_points, x.axis})
                : e("_make_per_tensor_quantized_tensor",
                    {bytes, e("Float", {x.scales}), e("Int", {x.zero_points})});
        user->replaceInput(offset, copy);
        copies.emplace_back(bytes, copy);
      }
    }
    const Aliases aliases(graph_);
    return std::ranges::none_of(copies, [&](const auto& pair) {
      const auto [bytes, copy] = pair;
      const bool is_last_use = gives_new_tensor(copy->uses()[0].user) || is_returned(copy);
      return aliases.is_written(copy) || (aliases.is_written(bytes) && !is_last_use);
    });
  }

  bool takes_bytes(const Node* user, size_t offset) const {
    return !originals_.contains(user) || (offset == 0 && on_bytes_.contains(user));
  }

  static std::unordered_set<const Node*> nodes_of(Graph& graph) {
    std::unordered_set<const Node*> nodes{graph.return_node()};
    walk(graph.block(), [&](Node* node) {
      nodes.insert(node);
      for (const Block* block : node->blocks()) nodes.insert(block->return_node());
    });
    return nodes;
  }

  Graph& graph_;
  Constants constants_;
  const std::unordered_set<const Node*> originals_ = nodes_of(graph_);
  std::unordered_map<const Value*, Held> held_;
  /// Nodes that work as well on the bytes of their first operand.
  std::unordered_set<const Node*> on_bytes_;
  std::unordered_set<const Node*> replaced_;
};

bool has_quantized_ops(Graph& graph) {
  bool found = false;
  walk(graph.block(), [&](const Node* node) {
    found |= is_in("quantized::", node) || is_in("aten::quantize", node);
  });
  return found;
}

}  // namespace

GraphPtr translate_quantized_ops(const GraphPtr& graph, const Constants::Source& attribute) {
  if (!has_quantized_ops(*graph)) return graph;
  const at::NoGradGuard no_grad;
  const GraphPtr copy = normalize(*graph);
  // What the graph asked of its tensors is now constant, so more of it folds.
  return Translator(*copy, attribute).run() ? normalize(*copy) : graph;
}

}  // namespace braid::fuser
