#include "fuser/precision/lower_precision.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "fuser/partition/aliases.h"
#include "fuser/precision/calibration.h"
#include "fuser/precision/constants.h"
#include "fuser/precision/layers.h"
#include "fuser/precision/quantization_ops.h"
#include "fuser/precision/quantizer.h"
#include "runtime/tensors.h"
#include "support/interrupt.h"

namespace braid::fuser {
namespace {

using at::Tensor;
using torch::jit::WithInsertPoint;
using Form = Layer::Form;
using Task = Quantizer::Task;

// A smaller table, such as one of token types, saves nothing worth its error.
constexpr int64_t kSmallestTable = 1 << 14;

bool rearranges(const Node* node) {
  return is_view(node) ||
         is_one_of(node, {prim::ListConstruct, prim::ListUnpack, prim::ConstantChunk, aten::chunk,
                          aten::split, aten::split_with_sizes});
}

/// Whether the node gives finite numbers whenever it is given such of a calibrated size.
bool keeps_finite(const Node* node) {
  return is_one_of(
      node, {aten::relu, aten::relu_, aten::relu6, aten::hardtanh, aten::hardtanh_, aten::hardswish,
             aten::hardswish_, aten::silu, aten::silu_, aten::gelu, aten::add, aten::add_,
             aten::max_pool2d, aten::batch_norm, aten::conv2d, aten::_convolution, aten::linear});
}

/// A layer whose weight will be lowered. A matrix is held as [outputs, inputs].
struct Candidate : Layer {
  Tensor tensor;

  bool is_transposed_convolution() const {
    if (form != Form::Filters) return false;
    if (node->hasNamedInput("transposed"))
      return torch::jit::constant_as<bool>(node->namedInput("transposed")).value_or(true);
    return std::string_view(node->kind().toUnqualString()).starts_with("conv_transpose");
  }

  /// Of the input; nothing if its scales cannot be folded into the weight.
  std::optional<int64_t> groups() const {
    if (!input || is_transposed_convolution()) return std::nullopt;
    return form == Form::Filters ? torch::jit::constant_as<int64_t>(node->namedInput("groups")) : 1;
  }
};

/// An input that passes through bytes.
struct Calibrated {
  Tensor record;
  Tensor scales;  ///< for each channel, ready to broadcast
  Tensor scale;
  Tensor zero_point;
  bool is_finite;
};

class Lowering {
 public:
  Lowering(Graph& graph, const Settings& settings, Quantizer& quantizer)
      : graph_(graph), settings_(settings), quantizer_(quantizer) {}

  void run() {
    find_candidates();
    for (const Candidate& layer : layers_) {
      check_for_interrupt();
      const WithInsertPoint before(layer.node);
      quantizer_.task == Task::ObserveRanges ? observe_range(layer) : lower(layer);
    }
    remove_unused(graph_.block(), [&](const Node* node) { return weight_nodes_.contains(node); });
  }

 private:
  void find_candidates() {
    const std::vector<Layer> all = find_layers(graph_);
    const Aliases aliases(graph_);
    Constants constants(rearranges);
    for (const Layer& layer : all) {
      const std::optional<IValue> known = constants[layer.weight()];
      if (!known || aliases.is_written(layer.weight())) continue;
      const Tensor& weight = known->toTensor();
      if (!is_float_weight(weight) || (layer.form != Form::Filters && weight.dim() != 2)) continue;
      const Tensor rows = (layer.form == Form::Columns ? weight.t() : weight).detach();
      if (layer.form == Form::Table) tables_.insert(weight.const_data_ptr());
      const bool is_small = layer.form == Form::Table && weight.numel() < kSmallestTable;
      if (is_small || quantizer_.is_named_by(weight, settings_.keep_float32) ||
          (settings_.precision == "bfloat16" && weight.scalar_type() != at::kFloat)) {
        layer.weight()->setDebugName(quantizer_.name_of(weight));
        continue;
      }
      note_weight_nodes(layer.weight()->node());
      layers_.push_back({layer, rows});
    }
  }

  static bool is_float_weight(const Tensor& weight) {
    return weight.defined() && runtime::has_plain_keys(*weight.unsafeGetTensorImpl()) &&
           weight.dim() >= 2 && weight.numel() > 0 && runtime::fits_its_storage(weight) &&
           (weight.scalar_type() == at::kFloat || weight.scalar_type() == at::kBFloat16 ||
            weight.scalar_type() == at::kHalf);
  }

  void note_weight_nodes(const Node* node) {
    if (!weight_nodes_.insert(node).second) return;
    for (const Value* input : node->inputs()) note_weight_nodes(input->node());
  }

  void observe_range(const Candidate& layer) {
    const std::optional<int64_t> groups = layer.groups();
    if (!groups) return;
    const Tensor record = quantizer_.range_record(layer.tensor, layer.tensor.size(1) * *groups);
    insert_observer("observe_range",
                    {layer.node->input(*layer.input), graph_.insertConstant(record),
                     graph_.insertConstant(1 - layer.tensor.dim())});
  }

  void insert_observer(const std::string& op, at::ArrayRef<Value*> operands) {
    graph_.insertNode(graph_.create(braid_op(op), operands, 0));
  }

  void lower(const Candidate& layer) {
    const std::optional<InputScales> scales = input_scales(layer);
    const StoredWeight stored = store(layer, scales);
    // Integers cannot hold a NaN or an infinity, and their scales show that there was one.
    if (!stored.scales.isfinite().all().item<bool>()) return;
    if (quantizer_.task == Task::ObserveErrors) observe_error(layer);
    if (scales) calibrate(layer, *scales);

    Value* weight = stored.insert(graph_, /*lowers_products=*/true);
    weight->setDebugName(quantizer_.name_of(layer.tensor));
    weight->node()->setSourceRange(layer.node->sourceRange());
    if (const at::ScalarType type = layer.tensor.scalar_type(); type != at::kFloat)
      weight = graph_.insert(aten::to, {weight, type});
    layer.set_weight(layer.form == Form::Columns ? graph_.insert(aten::t, {weight}) : weight);
  }

  bool takes_nibbles(const Candidate& layer) const {
    return settings_.precision == "int4" && layer.form != Form::Filters &&
           !tables_.contains(layer.tensor.const_data_ptr()) && suits_nibbles(layer.tensor);
  }

  /// A table that is tied to a matrix is stored as that, so that the two share their bytes.
  bool is_tied(const Candidate& layer) const {
    return std::ranges::any_of(layers_, [&](const Candidate& other) {
      return (other.form == Form::Table) != (layer.form == Form::Table) &&
             other.tensor.const_data_ptr() == layer.tensor.const_data_ptr();
    });
  }

  std::optional<InputScales> input_scales(const Candidate& layer) {
    if (settings_.precision == "bfloat16" || !layer.groups() || takes_nibbles(layer) ||
        tables_.contains(layer.tensor.const_data_ptr())) {
      return std::nullopt;
    }
    const Tensor record = quantizer_.observed_range(layer.tensor);
    if (!record.defined()) return std::nullopt;
    const InputScales scales = scales_for(record);
    return layer.form == Form::Filters || is_fine_enough(scales, record) ? std::optional(scales)
                                                                         : std::nullopt;
  }

  StoredWeight store(const Candidate& layer, const std::optional<InputScales>& scales) {
    const Tensor& weight = layer.tensor;
    if (settings_.precision == "bfloat16")
      return quantizer_.stored(weight, "bfloat16", [&] { return as_bfloat16(weight); });
    if (takes_nibbles(layer))
      return quantizer_.stored(weight, "nibbles", [&] { return as_nibbles(weight); });
    const bool packs = layer.form == Form::Table ? is_tied(layer) : layer.form != Form::Filters;
    const int64_t axis = layer.is_transposed_convolution() ? 1 : 0;
    return quantizer_.stored(
        weight, fmt::format("bytes {} {} {}", packs, axis, scales.has_value()), [&] {
          // Most convolutions follow a ReLU, so their inputs are taken to be alike and positive.
          const Tensor usual_means = layer.form == Form::Filters ? at::ones({}) : Tensor();
          const StoredWeight bytes =
              scales ? as_bytes(weight * for_each_weight(scales->factors, layer), axis,
                                for_each_weight(scales->means, layer))
                     : as_bytes(weight, axis, usual_means);
          return packs ? packed(bytes) : bytes;
        });
  }

  /// The factors of the input's channels, laid out as the weights that multiply them.
  static Tensor for_each_weight(const Tensor& factors, const Candidate& layer) {
    const Tensor& weight = layer.tensor;
    const int64_t groups = *layer.groups();
    std::vector<int64_t> shape(weight.dim(), 1);
    std::tie(shape[0], shape[1]) = std::pair(weight.size(0), weight.size(1));
    if (groups == 1) shape[0] = 1;
    return factors.view({groups, -1}).repeat_interleave(shape[0] / groups, 0).view(shape);
  }

  void calibrate(const Candidate& layer, const InputScales& scales) {
    Value* x = layer.node->input(*layer.input);
    const Tensor record = quantizer_.observed_range(layer.tensor);
    // Layers that read the same input share its constants, and so its bytes.
    if (!calibrated_.contains(x) || !calibrated_[x].record.equal(record)) {
      std::vector<int64_t> shape(layer.tensor.dim() - 1, 1);
      shape[0] = scales.factors.numel();
      const bool is_first = !calibrated_.contains(x);
      calibrated_[x] = {record, (scales.factors * scales.scale).view(shape),
                        at::scalar_tensor(scales.scale, at::kFloat),
                        at::scalar_tensor(scales.zero_point, at::kInt), is_finite(x)};
      if (is_first && layer.form == Form::Filters) calibrate_residuals(x, layer.node);
    }
    layer.node->replaceInput(*layer.input, through_bytes(x, calibrated_[x].scale));
  }

  Value* through_bytes(Value* x, const Tensor& result_scales) {
    const Calibrated& c = calibrated_[x];
    return graph_.insert(braid_op("through_bytes"),
                         {x, c.scales, result_scales, c.zero_point, c.is_finite});
  }

  /// A later sum reads the same bytes as the convolution, or the floats would be stored as well.
  void calibrate_residuals(Value* x, const Node* convolution) {
    const torch::jit::use_list uses = x->uses();
    if (std::ranges::any_of(uses,
                            [](auto& use) { return use.offset == 0 && writes_in_place(use.user); }))
      return;
    for (const auto& [user, offset] : uses) {
      if (!is_one_of(user, {aten::add, aten::add_}) || offset > 1 || !user->isAfter(convolution))
        continue;
      const WithInsertPoint before(user);
      user->replaceInput(offset, through_bytes(x, calibrated_[x].scales));
    }
  }

  static bool writes_in_place(const Node* node) {
    return node->maybeSchema() != nullptr && node->schema().is_mutable();
  }

  /// Whether every NaN that could reach the value would have been noticed on the way.
  bool is_finite(const Value* value) {
    if (const auto known = finite_.find(value); known != finite_.end()) return known->second;
    const Node* node = value->node();
    bool finite =
        !is_tensor(value) || node->kind() == braid_op("through_bytes") || is_dequantize(node);
    if (const auto constant = finite ? std::nullopt : torch::jit::constant_as<Tensor>(value)) {
      finite = !constant->defined() || constant->isfinite().all().item<bool>();
    } else if (!finite && keeps_finite(node)) {
      finite = std::ranges::all_of(node->inputs(), [&](const Value* input) {
        return is_finite(input) && std::ranges::none_of(input->uses(), [&](const auto& use) {
                 return use.user != node && use.offset == 0 && writes_in_place(use.user);
               });
      });
    }
    return finite_[value] = finite;
  }

  void observe_error(const Candidate& layer) {
    if (!originals_.contains(layer.node)) {
      const auto own_copy = [&](Value* value) {
        Node* list = value->node();
        if (list->kind() != prim::ListConstruct) return value;
        return graph_.insertNode(graph_.createClone(list, [](Value* v) { return v; }))->output();
      };
      originals_[layer.node] = graph_.insertNode(graph_.createClone(layer.node, own_copy));
    }
    const WithInsertPoint after(layer.node->next());
    insert_observer("observe_error",
                    {layer.node->output(0), originals_[layer.node]->output(0),
                     graph_.insertConstant(quantizer_.error_record(layer.tensor))});
  }

  Graph& graph_;
  const Settings& settings_;
  Quantizer& quantizer_;
  std::vector<Candidate> layers_;
  std::unordered_set<const void*> tables_;
  std::unordered_set<const Node*> weight_nodes_;  ///< that gave the float weights
  ValueMap<Calibrated> calibrated_;
  ValueMap<bool> finite_;
  NodeMap<Node*> originals_;
};

}  // namespace

void lower_precision(const GraphPtr& graph, const Settings& settings) {
  const at::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  Quantizer for_this_graph;
  Lowering(*graph, settings, settings.quantizer ? *settings.quantizer : for_this_graph).run();
}

}  // namespace braid::fuser
