#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/product.h"

// Attention is written out as product, scale, mask, softmax and product. The scheduler tiles that
// pattern, so the scores never exist in full.

namespace braid::ops {
namespace {

Value scaled_scores(Value query, Value key, ir::Term scale) {
  return ir::matmul(widened(query), ir::transpose(key, key->rank() - 2, key->rank() - 1)) * scale;
}

ir::Term usual_scale(Value query) {
  const Size width = query->shape.back();
  if (const auto known = width.constant()) return 1 / std::sqrt(*known);
  const Value scale = 1 / sqrt(ir::number(*query->graph, width, DType::Float64));
  return ir::cast(scale, ir::compute_type(query->dtype));
}

/// Splits the head axis into `groups` and the heads within each.
Value group_heads(Value x, const Size& groups) {
  Shape shape = x->shape;
  shape[x->rank() - 3] /= groups;
  shape.insert(shape.end() - 3, groups);
  return ir::reshape(x, shape);
}

Value ungroup_heads(Value x) {
  Shape shape = x->shape;
  shape[x->rank() - 3] *= shape[x->rank() - 4];
  shape.erase(shape.end() - 4);
  return ir::reshape(x, shape);
}

/// The arguments of scaled_dot_product_attention.
class DotProductAttention {
 public:
  DotProductAttention(const Call& call, bool may_group)
      : call_(call),
        query_(call["query"].tensor()),
        key_(call["key"].tensor()),
        value_(call["value"].tensor()),
        mask_(call["attn_mask"].optional_tensor()) {
    require_float(query_.dtype());
    for (const Tensor& x : {query_, key_, value_}) {
      require(x.dtype() == query_.dtype() && x.rank() >= (may_group ? 3 : 2) && !x.is_empty(),
              "an operand is empty, or has the wrong dtype or rank");
    }
    if (may_group && guard(key_.size(-3) != query_.size(-3))) groups_ = key_.size(-3);
    require(!may_group || (shares_heads(key_) && guard(value_.size(-3) == key_.size(-3))),
            "the keys' and values' heads do not divide the queries'");
  }

  /// With the heads grouped, if they are.
  Value scores() const {
    const Value query = query_.read();
    const Argument& given = call_["scale"];
    const ir::Term scale = given.is_none()
                               ? usual_scale(query)
                               : given.value(call_.graph, ir::compute_type(query->dtype));
    const Value scores = scaled_scores(grouped(query), grouped(key_.read()), scale);
    if (call_["is_causal"].boolean()) {
      require(!mask_, "a mask is given with is_causal");
      const auto position = [&](int64_t from_end) {
        return ir::coordinate(call_.graph, scores->shape, scores->rank() - from_end);
      };
      return where(position(1) <= position(2), scores, -kInfinity);
    }
    if (!mask_) return scores;
    const Shape shape = ungrouped(scores)->shape;
    return scores + grouped(ir::expand(additive_mask(scores), shape));
  }

  Tensor output(bool is_flash) const {
    const Value scores = this->scores();
    const Value weights = safe_softmax(scores, scores->rank() - 1);
    const Value output =
        ir::cast(ungrouped(ir::matmul(weights, grouped(value_.read()))), query_.dtype());
    return is_flash ? make_tensor(output, strides_like(query_)) : make_tensor(output);
  }

  /// Whether eager would pick its flash kernel, whose result is laid out like the queries.
  bool suits_flash() const {
    const int64_t rank = query_.rank();
    const auto matches = [&](const Tensor& x) {
      return x.rank() == rank && guard(x.strides().back() == 1) &&
             guard(x.size(-1) == query_.size(-1)) &&
             (rank == 3 || guard(x.size(0) == query_.size(0))) && shares_heads(x) &&
             guard(x.size(-3) == key_.size(-3));
    };
    return (rank == 3 || rank == 4) && matches(key_) && matches(value_) &&
           guard(query_.strides().back() == 1) &&
           (!mask_ || mask_.rank() == 2 || mask_.rank() == rank);
  }

  Value ungrouped(Value x) const { return groups_ ? ungroup_heads(x) : x; }

 private:
  Value grouped(Value x) const { return groups_ ? group_heads(x, *groups_) : x; }

  /// Whether each of x's heads serves the same number of query heads.
  bool shares_heads(const Tensor& x) const {
    return guard(query_.size(-3) == x.size(-3)) || guard(query_.size(-3) % x.size(-3) == 0);
  }

  Value additive_mask(Value scores) const {
    const DType type = mask_.dtype();
    require(mask_.rank() >= 2 &&
                (type == DType::Bool || type == DType::Float32 || type == query_.dtype()),
            "the mask has the wrong rank or dtype");
    if (type != DType::Bool) return mask_.read(scores->dtype);
    return where(mask_.read(), ir::literal_like(scores, 0.0), -kInfinity);
  }

  const Call& call_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  Tensor mask_;
  std::optional<Size> groups_;  ///< of query heads that share a key head, if any do
};

Argument scaled_dot_product_attention(const Call& call) {
  const DotProductAttention attention(call, call["enable_gqa"].boolean());
  return attention.output(attention.suits_flash());
}

/// Also gives each row's logsumexp, which is 0 where all is masked, laid out [batch, row, head].
Argument flash_attention(const Call& call) {
  const DotProductAttention attention(call, /*may_group=*/true);
  require(call.self().rank() == 4 && attention.suits_flash(), "the shapes do not suit the kernel");
  const Value scores = without_gradient(attention.scores());
  const Axes last = {scores->rank() - 1};
  const Value peak = ir::reduce(ir::Op::Max, scores, last);
  const Value total = where(equal(peak, -kInfinity), 0, peak + log(sum(exp(scores - peak), last)));
  const Value rows = ir::select_index(attention.ungrouped(total), 3, 0);
  return Argument::List{attention.output(/*is_flash=*/true),
                        make_tensor(rows, ir::dense_strides(rows->shape, {0, 2, 1}))};
}

// The fast paths of nn.MultiheadAttention and nn.TransformerEncoderLayer.

Value parameter(const Call& call, std::string_view name, const Shape& shape) {
  const Tensor& x = call[name].tensor();
  require(guard_equal(x.sizes(), shape) && x.dtype() == call.self().dtype(),
          "{} has the wrong shape or dtype", name);
  return x.read();
}

/// A linear layer with `outputs` features, rounded.
Value dense(const Call& call, Value x, std::string_view weight, std::string_view bias,
            const Size& outputs) {
  return ir::cast(project(x, parameter(call, weight, {outputs, x->shape.back()}),
                          parameter(call, bias, {outputs})),
                  x->dtype);
}

/// Here any nonzero element of the mask hides a score, whatever its dtype.
Value hide_masked(const Call& call, Value scores) {
  if (call["mask"].is_none()) return scores;
  enum MaskType : uint8_t { kByPosition, kByKey, kByScore };
  Value hidden = call["mask"].tensor().read(DType::Bool);
  const int64_t type = call["mask_type"].integer();
  const Size batch = scores->shape[0];
  const Size length = scores->shape[3];
  if (type == kByKey && guard_equal(hidden->shape, {batch, length})) {
    hidden = ir::reshape(hidden, {batch, 1, 1, length});
  } else {
    require(
        (type == kByPosition && guard_equal(hidden->shape, {length, length})) ||
            (type >= kByPosition && type <= kByScore && guard_equal(hidden->shape, scores->shape)),
        "a mask of shape {} and type {} does not fit", hidden->shape, type);
  }
  return where(hidden, -kInfinity, scores);
}

struct Attended {
  Value output;
  Value weights;
};

/// `inputs` are the queries, keys and values, each [batch, length, width].
Attended attend_with_heads(const Call& call, const std::array<Value, 3>& inputs, int64_t heads) {
  const Shape shape = inputs[0]->shape;
  const DType type = inputs[0]->dtype;
  const int64_t width = call["embed_dim"].integer();
  require_float(type);
  require(shape.size() == 3 && guard(shape[2] == width) && !is_empty(shape) && heads > 0 &&
              width % heads == 0,
          "shape {} does not suit {} heads of total width {}", shape, heads, width);

  const Value weight = parameter(call, "qkv_weight", {3 * width, width});
  const Value bias = parameter(call, "qkv_bias", {3 * width});
  const bool is_self_attention = std::ranges::count(inputs, inputs[0]) == 3;
  const auto heads_of = [&](int64_t part) {
    require(guard_equal(inputs[part]->shape, shape),
            "the queries, keys and values differ in shape");
    const auto share = [&](Value x, int64_t axis) {
      return ir::slice(x, axis, part * width, width);
    };
    const Value x = is_self_attention ? share(ir::cast(project(inputs[0], weight, bias), type), 2)
                                      : project(inputs[part], share(weight, 0), share(bias, 0));
    return ir::transpose(ir::reshape(ir::cast(x, type), {shape[0], shape[1], heads, width / heads}),
                         1, 2);
  };

  const Value query = heads_of(0);
  const Value weights =
      softmax(hide_masked(call, scaled_scores(query, heads_of(1), usual_scale(query))), 3);
  const Value mixed = ir::cast(ir::matmul(weights, heads_of(2)), type);
  const Value joined = ir::reshape(ir::transpose(mixed, 1, 2), shape);
  return {dense(call, joined, "proj_weight", "proj_bias", width), weights};
}

Argument multi_head_attention(const Call& call) {
  const auto [output, weights] = attend_with_heads(
      call, {call[0].tensor().read(), call[1].tensor().read(), call[2].tensor().read()},
      call["num_head"].integer());
  if (!call["need_weights"].boolean()) return Argument::List{make_tensor(output), Argument()};
  const Value shown =
      call["average_attn_weights"].boolean() ? ir::select_index(mean(weights, {1}), 1, 0) : weights;
  return Argument::List{make_tensor(output), make_tensor(ir::cast(shown, output->dtype))};
}

Argument encoder_layer(const Call& call) {
  const DType type = call.self().dtype();
  const int64_t width = call["embed_dim"].integer();
  require_float(type);
  require(call.self().rank() == 3 && guard(call.self().size(2) == width),
          "the input has the wrong shape");

  const auto norm = [&](Value x, int number) {
    const auto read = [&](std::string_view name) {
      return widened(parameter(call, fmt::format("norm_{}_{}", name, number), {width}));
    };
    const Value rows = normalize(widened(x), {2}, call["eps"].real()).value;
    return ir::cast(affine(rows, read("weight"), read("bias")), type);
  };
  const auto residual = [&](Value x, int number, const std::function<Value(Value)>& block) {
    const bool norm_first = call["norm_first"].boolean();
    const Value total =
        ir::cast(widened(block(norm_first ? norm(x, number) : x)) + widened(x), type);
    return norm_first ? total : norm(total, number);
  };
  const auto attend = [&](Value x) {
    return attend_with_heads(call, {x, x, x}, call["num_heads"].integer()).output;
  };
  const auto feed_forward = [&](Value x) {
    const Size inner = call["ffn_weight_1"].tensor().size(0);
    const Value hidden = widened(dense(call, x, "ffn_weight_1", "ffn_bias_1", inner));
    const Value active = call["use_gelu"].boolean() ? gelu(hidden) : relu(hidden);
    return dense(call, ir::cast(active, type), "ffn_weight_2", "ffn_bias_2", width);
  };
  return make_tensor(residual(residual(call.self().read(), 1, attend), 2, feed_forward));
}

}  // namespace

void define_attention(Table& table) {
  table.begin_heading("Attention");
  const Condition no_dropout{"dropout_p", [](const Argument& p) { return p.real() == 0; }, "0"};
  table.define("scaled_dot_product_attention", scaled_dot_product_attention)
      .only_if(no_dropout)
      .effect(Effect::Random, /*unless=*/no_dropout)
      .autocast(Autocast::ToHalf);
  table.define("_scaled_dot_product_flash_attention_for_cpu", flash_attention).only_if(no_dropout);
  table.define("_native_multi_head_attention", multi_head_attention).autocast(Autocast::ToHalf);
  table.define("_transformer_encoder_layer_fwd", encoder_layer).autocast(Autocast::InnerSteps);
}

}  // namespace braid::ops
