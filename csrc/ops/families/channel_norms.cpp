#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/spatial.h"

namespace braid::ops {
namespace {

/// The input of a norm, [batch, channels, others...], and its optional parameters by channel.
class Channels {
 public:
  explicit Channels(const Call& call) : call_(call), x_(call.self()), parameter_type_(x_.dtype()) {
    require_float(x_.dtype());
    require(x_.rank() >= 2 && !x_.is_empty(), "shape {} has no channels or no elements",
            x_.sizes());
    // A half input may have float32 parameters.
    for (const std::string_view name : {"weight", "bias", "running_mean"}) {
      const Tensor parameter = call.optional(name).optional_tensor();
      if (parameter && parameter.dtype() == ir::compute_type(x_.dtype()))
        parameter_type_ = parameter.dtype();
    }
  }

  Value input() const { return x_.read_widened(); }
  Value eps() const { return call_["eps"].like(input()); }

  /// Shaped to broadcast against the input; no value if it was not given.
  Value operator[](std::string_view name) const {
    const Tensor parameter = call_.optional(name).optional_tensor();
    if (!parameter) return {};
    require(guard_equal(parameter.sizes(), {x_.size(1)}) && parameter.dtype() == parameter_type_,
            "{} has the wrong shape or dtype", name);
    return before_axes(parameter.read_widened(), x_.rank() - 2);
  }

  Tensor result(Value value, MemoryFormat format) const {
    return make_tensor(ir::cast(value, x_.dtype()), format);
  }
  Tensor statistic(Value value, const Shape& shape) const {
    return make_tensor(ir::reshape(ir::cast(value, parameter_type_), shape));
  }

 private:
  const Call& call_;
  Tensor x_;
  DType parameter_type_;
};

Axes axes_from(int64_t first, int64_t rank) {
  const Axes axes = ir::all_axes(rank);
  return {axes.begin() + first, axes.end()};
}

/// Eager's two forms differ where the scale is infinite, so each layout gets the form that it has
/// there. The usual one is one multiply-add, which the scheduler can fold into a convolution.
Value with_running_statistics(const Channels& x, bool is_packed) {
  require(x["running_mean"] && x["running_var"], "there are no running statistics");
  const Value scale = affine(1 / sqrt(x["running_var"] + x.eps()), x["weight"], {});
  if (!is_packed) return affine(x.input() - x["running_mean"], scale, x["bias"]);
  return x.input() * scale + affine(-x["running_mean"], scale, x["bias"]);
}

/// Normalises over `axes`, and moves the running statistics, if any, towards the batch's.
Normalized with_own_statistics(const Call& call, const Channels& x, const Axes& axes) {
  Normalized result = normalize(x.input(), axes, x.eps());
  result.value = affine(result.value, x["weight"], x["bias"]);
  require(bool(x["running_mean"]) == bool(x["running_var"]), "one running statistic is missing");
  if (!x["running_mean"]) return result;

  const double momentum = call["momentum"].real();
  const auto update = [&](std::string_view name, Value observed) {
    const Tensor& running = call[name].tensor();
    const Value moved = mean(observed, {0}) * momentum + x[name] * (1 - momentum);
    running.write(ir::reshape(without_gradient(moved), running.sizes()));
  };
  const Value deviation = x.input() - result.mean;
  update("running_mean", result.mean);
  update("running_var", sum(deviation * deviation, axes) / (extent(deviation, axes) - 1));
  return result;
}

/// The result and, in training, the batch's mean and inverse deviation.
Argument::List batch_norm(const Call& call) {
  const Channels x(call);
  const Tensor& input = call.self();
  const MemoryFormat format =
      is_contiguous(input) ? MemoryFormat::Contiguous : suggest_memory_format(input);
  if (!call.flag("training")) {
    const Value nothing = ir::full(call.graph, 0.0, DType::Float32, {0});
    return {x.result(with_running_statistics(x, is_contiguous(input, format)), format),
            x.statistic(nothing, {0}), x.statistic(nothing, {0})};
  }
  Axes axes = ir::all_axes(input.rank());
  axes.erase(axes.begin() + 1);
  const Normalized batch = with_own_statistics(call, x, axes);
  return {x.result(batch.value, format), x.statistic(without_gradient(batch.mean), {input.size(1)}),
          x.statistic(without_gradient(batch.inverse_deviation), {input.size(1)})};
}

Argument instance_norm(const Call& call) {
  const Channels x(call);
  return x.result(call["use_input_stats"].boolean()
                      ? with_own_statistics(call, x, axes_from(2, call.self().rank())).value
                      : with_running_statistics(x, /*is_packed=*/true),
                  MemoryFormat::Contiguous);
}

/// The result, and each group's mean and inverse deviation.
Argument::List group_norm(const Call& call) {
  const Channels x(call);
  const Tensor& input = call.self();
  const Size groups = call[call.has("group") ? "group" : "num_groups"].size().settled();
  require(guard(groups > 0) && guard(input.size(1) % groups == 0),
          "{} groups do not divide {} channels", groups, input.size(1));
  const Size pixels = ir::numel(std::span(input.sizes()).subspan(2));
  require(
      !call.has("N") || ir::guard_equal({call["N"].size(), call["C"].size(), call["HxW"].size()},
                                        {input.size(0), input.size(1), pixels}),
      "N, C and HxW do not describe shape {}", input.sizes());

  // Each channel is averaged by itself first, which suits channels-last images too.
  const Shape grouped = {input.size(0), groups, (input.size(1) / groups).settled()};
  const auto group_mean = [&](Value values) {
    return mean(ir::reshape(mean(values, axes_from(2, input.rank())), grouped), {2});
  };
  const auto by_channel = [&](Value statistic) {
    return before_axes(ir::reshape(ir::expand(statistic, grouped), {grouped[0], input.size(1)}),
                       input.rank() - 2);
  };
  const Value center = group_mean(x.input());
  const Value deviation = x.input() - by_channel(center);
  const Value inverse_deviation = 1 / sqrt(group_mean(deviation * deviation) + x.eps());
  const Value scale = affine(by_channel(inverse_deviation), x["weight"], {});
  return {x.result(affine(deviation, scale, x["bias"]), suggest_memory_format(input)),
          x.statistic(center, {grouped[0], groups}),
          x.statistic(inverse_deviation, {grouped[0], groups})};
}

/// v * g / |v|, and |v|, which is taken over every axis but "dim". With a dim of -1, over all.
Argument::List weight_norm(const Call& call) {
  const Tensor& v = call.self();
  const Tensor& g = call["g"].tensor();
  require_float(v.dtype());
  require(v.rank() > 0 && g.dtype() == v.dtype(), "v is 0-dim, or g has another dtype");
  Axes axes = ir::all_axes(v.rank());
  if (const int64_t dim = call["dim"].integer(); dim != -1)
    std::erase(axes, wrap_axis(dim, v.rank()));
  const Value direction = v.read_widened();
  const Value norm = sqrt(sum(direction * direction, axes));
  require(guard_equal(g.sizes(), norm->shape) || (g.rank() == 0 && same(norm->numel(), 1)),
          "g is not of shape {}", norm->shape);
  return {make_tensor(ir::cast(direction * (g.read_widened() / norm), v.dtype())),
          make_tensor(ir::reshape(norm, g.sizes()))};
}

Lowering first_of(Argument::List (*results)(const Call&)) {
  return [results](const Call& call) { return results(call)[0]; };
}

}  // namespace

void define_channel_norms(Table& table) {
  table.begin_heading("Softmax and normalisation");
  const std::vector<std::string_view> statistics = {"running_mean", "running_var"};
  const UndeclaredWrites in_training{.arguments = statistics, .unless = is_false("training")};
  table.define("batch_norm", first_of(batch_norm)).writes(in_training);
  table.define("native_batch_norm", batch_norm).writes(in_training);
  table.define("_native_batch_norm_legit _native_batch_norm_legit.no_stats", batch_norm);
  table.define("_native_batch_norm_legit_no_training", batch_norm);
  table.describe("_batch_norm_impl_index cudnn_batch_norm miopen_batch_norm").writes(in_training);
  table
      .describe(
          "batch_norm_update_stats batch_norm_gather_stats batch_norm_gather_stats_with_counts")
      .writes({.arguments = statistics});
  table.define("instance_norm", instance_norm)
      .writes(
          {.arguments = statistics, .unless = is_false("use_input_stats"), .bumps_versions = true});
  table.define("group_norm", first_of(group_norm));
  table.define("native_group_norm", group_norm);
  table.define("_weight_norm", first_of(weight_norm));
  table.define("_weight_norm_interface", weight_norm);
}

}  // namespace braid::ops
