#include "schedule/products/lay_out_products.h"

#include <algorithm>

#include "ir/formula.h"
#include "schedule/products/operands.h"
#include "schedule/products/transposed_convolution.h"
#include "schedule/products/winograd.h"
#include "schedule/rewrite/rewriter.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Shape;
using ir::Value;
using Form = ir::Product::Form;

// Up to this many rows, packing an operand on every call costs more than it saves.
constexpr int64_t kRowsToRepayPacking = 36;
constexpr int64_t kMaxThinWeights = 128;

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape first_axes(Value value, int64_t count) {
  return {value->shape.begin(), value->shape.begin() + count};
}

/// b[..., k, n] as [..., panels, k, width], with zeros after the last column.
Value panels_of(Value b, int64_t width) {
  const int64_t last = b->rank() - 1;
  const int64_t whole = round_down(b->shape[last], width);
  const auto cut = [&](Value part) {
    return ir::transpose(
        ir::reshape(part, joined(first_axes(b, last), {part->shape[last] / width, width})),
        last - 1, last);
  };
  const int64_t rest = b->shape[last] - whole;
  const Value ragged =
      ir::pad(ir::slice(b, last, whole, rest), last, 0, (width - rest) % width, 0.0);
  return ir::concat({cut(ir::slice(b, last, 0, whole)), cut(ragged)}, last - 1);
}

/// panels[..., k, width] as [..., k / 2, width, 2], for the bfloat16 dot instruction.
Value paired_rows(Value panels) {
  const int64_t k = panels->rank() - 2;
  return ir::transpose(ir::reshape(panels, joined(first_axes(panels, k),
                                                  {panels->shape[k] / 2, 2, panels->shape[k + 1]})),
                       k + 1, k + 2);
}

/// If `dtype` is bfloat16 and `value` was widened from it, the original; otherwise null.
Value before_widening(Value value, ir::DType dtype) {
  if (const auto* view = value->as<ir::View>()) {
    const Value source = before_widening(value->operands[0], dtype);
    return source ? ir::view(source, view->geometry) : Value();
  }
  const bool is_widened =
      dtype == ir::DType::BFloat16 && value->is(ir::Op::Cast) && value->operands[0]->dtype == dtype;
  return is_widened ? value->operands[0] : Value();
}

/// Which values reach the outputs only through a long sum, which averages their rounding errors.
std::vector<bool> find_averaged(const ir::Graph& graph) {
  constexpr int64_t kLongSum = 16;
  const ir::Uses uses(graph);
  std::vector<bool> averaged(graph.nodes().size());
  for (auto it = uses.live().rbegin(); it != uses.live().rend(); ++it) {
    averaged[(*it)->id] =
        !uses.escapes(*it) && std::ranges::all_of(uses.users(*it), [&](Value user) {
          const auto* fold = user->as<ir::Reduce>();
          return averaged[user->id] || (fold != nullptr && fold->op == ir::Op::Add &&
                                        (*it)->numel() >= kLongSum * user->numel());
        });
  }
  return averaged;
}

/// Lays out one product. Only the Product itself stands for the source op.
class Layout {
 public:
  Layout(Rewriter& rewriter, Value old, const Config& config)
      : rewriter_(rewriter), old_(old), config_(config), operands_(rewriter.operands(old)) {
    rewriter.stand_for({});
  }

  Value matmul() {
    const Value a = operands_[0];
    const Value b = operands_[1];
    const int64_t last = b->rank() - 1;
    const int64_t whole = round_down(b->shape[last], 12 * config_.target.lanes(a->dtype));
    // A wide operand that is used once is read where it lies, and only its ragged end is packed.
    if (b->is_constant || a->numel() > kRowsToRepayPacking * a->shape[last] ||
        window_of(b).strides[last] != 1 || whole == 0 ||
        b->shape[last] % panel_width(b->shape[last]) == 0) {
      return matmul(a, b, bias());
    }
    const auto part = [&](int64_t start, int64_t count) {
      return matmul(a, ir::slice(b, last, start, count),
                    bias() ? ir::slice(bias(), 0, start, count) : Value());
    };
    return ir::concat({part(0, whole), part(whole, b->shape[last] - whole)}, last);
  }

  Value convolution(int64_t largest_tile) {
    const ir::Window& window = old_->as<ir::Convolution>()->window;
    const auto ordinary = [&](Value x, Value w, const ir::Window& plain, const Shape& result) {
      return convolve(x, w, plain, result, largest_tile);
    };
    return window.transposed
               ? convolve_transposed(operands_[0], operands_[1], window, old_->shape, ordinary)
               : ordinary(operands_[0], operands_[1], window, old_->shape);
  }

 private:
  Value bias() const { return operands_.size() > 2 ? operands_[2] : Value(); }

  /// The width that wastes least on padding and on loads.
  int64_t panel_width(int64_t columns) const {
    const int64_t lanes = config_.target.lanes(old_->dtype);
    const int64_t best = config_.target.vector_registers / 8;
    int64_t width = 0;
    double least = 0;
    for (int64_t vectors = 1; vectors <= std::max<int64_t>(best, 3); ++vectors) {
      const double overhead = vectors == 1 ? 1.4 : vectors == best ? 1.0 : 1.05;
      const double cost = overhead * static_cast<double>(round_up(columns, vectors * lanes));
      if (width == 0 || cost <= least) std::tie(width, least) = std::pair(vectors * lanes, cost);
    }
    return width;
  }

  Value product(const ir::Product& layout, Shape shape, std::vector<Value> operands, Value bias,
                Value transformed = {}) {
    const int64_t groups = operands[0]->shape[layout.batch_rank + layout.row_rank];
    const int64_t columns = shape.back() / groups;
    if (transformed && !bias) bias = ir::full(rewriter_.graph(), -0.0, old_->dtype, {shape.back()});
    if (bias) {
      const int64_t padding = round_up(columns, layout.width) - columns;
      operands.push_back(
          ir::copy(ir::pad(ir::reshape(bias, {groups, columns}), 1, 0, padding, 0.0)));
    }
    if (transformed) operands.push_back(transformed);
    rewriter_.stand_for({old_});
    const Value result =
        rewriter_.graph().add(layout, old_->dtype, std::move(shape), std::move(operands));
    rewriter_.stand_for({});
    return result;
  }

  Value matmul(Value a, Value b, Value bias) {
    // Batch axes that b ignores are more rows; along the others that it ignores, it is packed once.
    const int64_t batch_rank = varying_batch_rank(b);
    const int64_t row_rank = a->rank() - 1 - batch_rank;
    const Shape batch = first_axes(a, batch_rank);
    b = drop_batch_axes(b, batch_rank);
    for (int64_t axis = 0; axis < batch_rank; ++axis) {
      if (is_broadcast_along(b, axis)) b = ir::slice(b, axis, 0, 1);
    }
    const int64_t depth = a->shape.back();
    const int64_t columns = b->shape.back();
    const int64_t rows = a->numel() / depth / ir::numel(batch);
    const int64_t lanes = config_.target.lanes(a->dtype);
    const ir::Strides strides = window_of(b).strides;
    const bool used_as_is = (!b->is_constant || a->is_constant) && rows <= kRowsToRepayPacking;

    ir::Product layout{Form::Outer, batch_rank, row_rank, panel_width(columns)};
    if (depth >= 2 * lanes && (columns <= lanes / 2 || (used_as_is && strides[batch_rank] == 1))) {
      layout.form = Form::Dot;
      layout.width = columns == 1 ? 1 : rows == 1 ? 8 : 4;
      b = ir::transpose(b, batch_rank, batch_rank + 1);
      if (b->is_constant) b = ir::copy(b);
    } else {
      b = panels_of(b, layout.width);
      const bool packs = !used_as_is || columns % layout.width != 0 || strides.back() != 1;
      const Value narrow = packs && config_.target.bfloat16_dot && depth % 2 == 0
                               ? before_widening(a, b->dtype)
                               : Value();
      if (narrow) {
        a = narrow;
        b = ir::reshape(ir::copy(paired_rows(b)), b->shape);
      } else if (packs) {
        b = ir::copy(b);
      }
    }
    b = ir::unsqueeze(b, batch_rank);
    b = ir::expand(b, joined(batch, {b->shape.begin() + batch_rank, b->shape.end()}));
    return product(layout, joined(first_axes(a, a->rank() - 1), {columns}),
                   {ir::unsqueeze(a, a->rank() - 1), b}, bias);
  }

  int64_t winograd_tile(Value w, const ir::Window& window, const Shape& result,
                        int64_t largest) const {
    const Shape ones{1, 1};
    const bool applies = config_.winograd && w->is_constant && w->dtype == ir::DType::Float32 &&
                         window.groups == 1 && window.stride == ones && window.dilation == ones &&
                         w->shape[2] == 3 && w->shape[3] == 3 &&
                         w->shape[1] % config_.target.lanes(w->dtype) == 0;
    return applies ? choose_winograd_tile(result, w->shape[1], largest) : 0;
  }

  static ir::Axes channels_last(int64_t rank) {
    ir::Axes order = ir::all_axes(rank);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return order;
  }

  /// The image, whose spatial axes begin at `first`, with the zeros that the taps reach.
  static Value padded(Value image, int64_t first, Value w, const ir::Window& window,
                      const Shape& result, int64_t tile = 0) {
    for (auto d = std::ssize(window.stride) - 1; d >= 0; --d) {
      const int64_t outputs = round_up(result[2 + d], std::max<int64_t>(tile, 1));
      const int64_t span =
          (outputs - 1) * window.stride[d] + (w->shape[2 + d] - 1) * window.dilation[d] + 1;
      const int64_t before = window.padding[d];
      const int64_t after = std::max<int64_t>(span - before - image->shape[first + d], 0);
      image = before >= 0
                  ? ir::pad(image, first + d, before, after, 0.0)
                  : ir::slice(ir::pad(image, first + d, 0, after, 0.0), first + d, -before, span);
    }
    return ir::copy(image);
  }

  /// With too few channels to fill a vector, as in an image filter, the lanes run along the rows: a
  /// plain reduction over [n, groups, out, positions..., in, taps...].
  Value convolve_thin(Value x, Value w, const ir::Window& window, const Shape& result) {
    const Value image = padded(x, 2, w, window, result);
    const ir::Strides strides = ir::contiguous_strides(image->shape);
    const int64_t in = w->shape[1];
    Geometry outputs{{result[0], window.groups, result[1] / window.groups},
                     {strides[0], in * strides[1], 0}};
    Geometry taps{{in}, {strides[1]}};
    for (size_t d = 0; d < window.stride.size(); ++d) {
      outputs.sizes.push_back(result[2 + d]);
      outputs.strides.push_back(strides[2 + d] * window.stride[d]);
      taps.sizes.push_back(w->shape[2 + d]);
      taps.strides.push_back(strides[2 + d] * window.dilation[d]);
    }
    Shape per_channel(outputs.rank() - 1, 1);
    std::copy_n(outputs.sizes.begin() + 1, 2, per_channel.begin());

    rewriter_.stand_for({old_});
    const Value terms = ir::view(image, {joined(outputs.sizes, taps.sizes),
                                         joined(outputs.strides, taps.strides)}) *
                        ir::reshape(ir::cast(w, x->dtype), joined(per_channel, taps.sizes));
    ir::Axes folded = ir::all_axes(terms->rank());
    folded.erase(folded.begin(), folded.begin() + outputs.rank());
    const Value sum = ir::reshape(ir::reduce(ir::Op::Add, terms, folded), outputs.sizes);
    return ir::reshape(bias() ? sum + ir::reshape(bias(), per_channel) : sum, result);
  }

  /// The image as [n, positions..., groups, taps..., channels of a group].
  static Value patches(Value image, Value w, const ir::Window& window, const Shape& result,
                       int64_t groups) {
    const ir::Strides strides = ir::contiguous_strides(image->shape);
    const int64_t channels = image->shape.back() / groups;
    Geometry rows{{result[0]}, {strides[0]}};
    Geometry taps{{groups}, {channels}};
    for (size_t d = 0; d < window.stride.size(); ++d) {
      rows.sizes.push_back(result[2 + d]);
      rows.strides.push_back(strides[1 + d] * window.stride[d]);
      taps.sizes.push_back(w->shape[2 + d]);
      taps.strides.push_back(strides[1 + d] * window.dilation[d]);
    }
    return ir::view(image, {joined(joined(rows.sizes, taps.sizes), {channels}),
                            joined(joined(rows.strides, taps.strides), {1})});
  }

  /// Each of x's channels, repeated so that there are `count`.
  static Value repeat_channels(Value x, int64_t count) {
    Shape shape = x->shape;
    shape.insert(shape.begin() + 2, count / x->shape[1]);
    const Value repeated = ir::expand(ir::unsqueeze(x, 2), shape);
    shape = x->shape;
    shape[1] = count;
    return ir::reshape(repeated, shape);
  }

  Value convolve(Value x, Value w, const ir::Window& window, const Shape& result,
                 int64_t largest_tile) {
    const int64_t rank = x->rank();
    const int64_t out = result[1];
    if (std::max(out, x->shape[1]) <= config_.target.lanes(x->dtype) / 2 &&
        w->numel() <= kMaxThinWeights) {
      return convolve_thin(x, w, window, result);
    }
    const bool depthwise = window.groups > 1 && w->shape[1] == 1;
    const int64_t groups = depthwise ? 1 : window.groups;
    if (depthwise) x = repeat_channels(x, out);

    const ir::Product layout{depthwise ? Form::Depthwise : Form::Outer, 0, rank - 1,
                             panel_width(out / groups),
                             winograd_tile(w, window, result, largest_tile)};
    Value image =
        padded(ir::permute(x, channels_last(rank)), 1, w, window, result, layout.winograd_tile);
    // A ragged last panel reads past the channels, which is harmless in Braid's own memory only.
    if (depthwise && out % layout.width != 0) image = ir::owned_copy(image->operands[0]);

    const Value filters =
        ir::reshape(ir::permute(w, channels_last(rank)), {groups, out / groups, w->numel() / out});
    const Value b = ir::copy(panels_of(ir::transpose(filters, 1, 2), layout.width));
    const Value transformed = layout.winograd_tile != 0 ? winograd_panels(w, layout) : Value();

    const ir::Axes order = channels_last(rank);
    const Shape shape = Geometry::contiguous(result).permuted(order).sizes;
    const Value y =
        product(layout, shape, {patches(image, w, window, result, groups), b}, bias(), transformed);
    return ir::permute(y, ir::inverse_permutation(order));
  }

  Value winograd_panels(Value w, const ir::Product& layout) {
    const Value matrix = winograd_filter_transform(rewriter_.graph(), layout.winograd_tile);
    const Value taps = ir::reshape(ir::permute(w, {2, 3, 1, 0}), {9, w->shape[1], w->shape[0]});
    const Value panels = ir::copy(panels_of(taps, layout.width));
    return ir::copy(matmul(matrix, ir::reshape(panels, {9, panels->numel() / 9}), {}));
  }

  Rewriter& rewriter_;
  Value old_;
  const Config& config_;
  std::vector<Value> operands_;
};

}  // namespace

std::unique_ptr<ir::Graph> lay_out_products(const ir::Graph& graph, const Config& config) {
  const std::vector<bool> averaged = find_averaged(graph);
  return Rewriter::apply(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (old->is<ir::MatMul>()) return Layout(rewriter, old, config).matmul();
    if (old->is<ir::Convolution>())
      return Layout(rewriter, old, config).convolution(averaged[old->id] ? 4 : 2);
    return {};
  });
}

}  // namespace braid::schedule
