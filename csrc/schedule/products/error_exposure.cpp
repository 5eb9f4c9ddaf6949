#include "schedule/products/error_exposure.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/build.h"
#include "ir/uses.h"
#include "schedule/products/operands.h"

namespace braid::schedule {
namespace {

using ir::Op;
using ir::Value;
using AxisSet = uint64_t;

// A mean of so many independent errors is a quarter of each, which undoes most of F(4x4)'s excess.
constexpr int64_t kLongSum = 16;
// The 3x3 windows of outputs that are this far apart still cover every input between them.
constexpr int64_t kWidestSampling = 3;
// The most that a literal may scale an error by. It admits the formulas of the activations.
constexpr double kLargestGain = 2;

/// What may become of an error in a value. Later is worse.
enum class Exposure : uint8_t {
  Averaged,
  Unchanged,  ///< it may reach an output alone, but no larger
  Magnified,
};

AxisSet bit(int64_t axis) { return axis < 64 ? AxisSet{1} << axis : 0; }
AxisSet first_bits(int64_t count) { return bit(count) - 1; }

/// The view as a window on the coordinates of some axes of its source, flattened together.
std::optional<ir::Geometry> window_on(Value view, AxisSet axes) {
  const Value source = view->operands[0];
  ir::Geometry coordinates{source->shape, ir::Strides(source->rank())};
  ir::Size stride = 1;
  for (int64_t axis = source->rank() - 1; axis >= 0; --axis) {
    if ((axes & bit(axis)) == 0) continue;
    coordinates.strides[axis] = stride;
    stride *= source->shape[axis];
  }
  return ir::compose(view->as<ir::View>()->geometry, coordinates);
}

/// Whether a view takes the whole of an axis, or else even samples from end to end, as pools do.
bool spans(Value view, int64_t axis) {
  const std::optional<ir::Geometry> window = window_on(view, bit(axis));
  if (!window) return false;
  int64_t step = 1;
  int64_t reach = 0;  // of the steps so far, together
  const ir::Axes order = window->memory_order();
  for (const int64_t d : order | std::views::reverse) {
    const int64_t stride = std::abs(window->strides[d].typical());
    if (stride > reach + kWidestSampling) return false;
    step = std::max(step, stride);
    reach += stride * (window->sizes[d].typical() - 1);
  }
  const int64_t margin = std::min(2 * (step - 1), kWidestSampling);
  return surely(window->first() <= margin) &&
         surely(view->operands[0]->shape[axis] - 1 - window->last() <= margin);
}

/// What a chain of functions of one value, such as the gate of an activation, starts from.
Value argument_of(Value value) {
  while (value->is<ir::Elementwise>() &&
         std::ranges::all_of(value->operands | std::views::drop(1),
                             [](Value operand) { return operand->is<ir::Literal>(); })) {
    value = value->operands[0];
  }
  return value;
}

double magnitude(const ir::Scalar& literal) {
  return std::visit([](auto number) { return std::abs(static_cast<double>(number)); }, literal);
}

class ExposureFinder {
 public:
  explicit ExposureFinder(const ir::Graph& graph)
      : uses_(graph),
        pixel_axes_(graph.nodes().size()),
        reads_data_(graph.nodes().size()),
        exposures_(graph.nodes().size(), Exposure::Averaged) {}

  std::vector<bool> run() && {
    for (const Value value : uses_.live()) {
      reads_data_[value->id] =
          value->is<ir::Input, ir::Weight>() ||
          std::ranges::any_of(value->operands, [&](Value v) { return reads_data_[v->id]; });
      pixel_axes_[value->id] = find_pixel_axes(value);
    }
    std::vector<bool> averaged(exposures_.size());
    for (const Value value : uses_.live() | std::views::reverse) {
      Exposure& exposure = exposures_[value->id];
      if (uses_.escapes(value)) exposure = Exposure::Unchanged;
      for (const Value user : uses_.users(value))
        exposure = std::max(exposure, exposure_through(user, value));
      averaged[value->id] = exposure == Exposure::Averaged;
    }
    return averaged;
  }

 private:
  /// The axes that may run along the pixels of a convolution's result.
  AxisSet find_pixel_axes(Value value) const {
    if (value->is<ir::Convolution>()) return first_bits(value->rank()) & ~first_bits(2);
    AxisSet inherited = 0;
    for (const Value operand : value->operands) inherited |= pixel_axes_[operand->id];
    if (inherited == 0 || value->is<ir::Elementwise, ir::Concat, ir::Copy>()) return inherited;

    if (const auto* fold = value->as<ir::Reduce>()) {
      for (const int64_t axis : fold->axes) inherited &= ~bit(axis);
      return inherited;
    }
    AxisSet axes = first_bits(value->rank());
    if (const auto* gather = value->as<ir::Gather>()) {
      for (int64_t d = 0; d < value->rank(); ++d) {
        const int64_t walked = gather->indexing.walks[d];
        if (walked >= 0 && (inherited & bit(walked)) == 0) axes &= ~bit(d);
      }
    }
    const auto window = value->is<ir::View>() ? window_on(value, inherited) : std::nullopt;
    for (int64_t d = 0; d < value->rank(); ++d) {
      if (same(value->shape[d], 1) || (window && same(window->strides[d], 0))) axes &= ~bit(d);
    }
    return axes;
  }

  Exposure exposure_through(Value user, Value value) const {
    const Exposure onwards = exposures_[user->id];
    if (onwards == Exposure::Magnified || magnifies(user, value)) return Exposure::Magnified;
    if (pixel_axes_[value->id] == 0) return Exposure::Unchanged;
    if (averages(user, value)) return Exposure::Averaged;
    return onwards == Exposure::Averaged && !singles_out(user, value) ? onwards
                                                                      : Exposure::Unchanged;
  }

  bool magnifies(Value user, Value value) const {
    if (const auto* fold = user->as<ir::Reduce>()) return fold->op == Op::Mul;
    const auto* elementwise = user->as<ir::Elementwise>();
    if (elementwise == nullptr) return user->is<ir::ArgSort, ir::BagSum, ir::Scan, ir::Loop>();
    const std::vector<Value>& operands = user->operands;
    switch (elementwise->op) {
      case Op::Add:
      case Op::Sub:
      case Op::Neg:
      case Op::Min:
      case Op::Max:
      case Op::Select:
      case Op::Tanh:
      case Op::Erf:
      case Op::Sigmoid:
      case Op::NormalCdf: return false;
      case Op::Cast: return user->dtype != ir::DType::Float64;
      case Op::Mul:
      case Op::Fma:
        // A square turns the errors of a difference into a bias, which no average removes.
        return operands[0] == operands[1] || std::ranges::any_of(operands, [](Value factor) {
                 const auto literal = ir::as_literal(factor);
                 return literal && magnitude(*literal) > kLargestGain;
               });
      case Op::Div: {
        const auto literal = ir::as_literal(operands[1]);
        return literal ? magnitude(*literal) * kLargestGain < 1
                       : value == operands[1] || reads_data_[operands[1]->id];
      }
      default: return true;
    }
  }

  bool averages(Value user, Value value) const {
    const auto* fold = user->as<ir::Reduce>();
    if (fold == nullptr || fold->op != Op::Add || pixel_axes_[user->id] != 0) return false;
    ir::Size pixels = 1;
    for (const int64_t axis : fold->axes) {
      if ((pixel_axes_[value->id] & bit(axis)) != 0) pixels *= value->shape[axis];
    }
    return can_assume(pixels >= kLongSum);
  }

  /// Whether the user may keep some pixels of the value and drop their neighbours.
  bool singles_out(Value user, Value value) const {
    const auto along_all_pixels = [&](auto holds) {
      return std::ranges::all_of(ir::all_axes(value->rank()), [&](int64_t axis) {
        return (pixel_axes_[value->id] & bit(axis)) == 0 || holds(axis);
      });
    };
    const std::vector<Value>& operands = user->operands;
    if (user->is<ir::View>()) {
      return !is_bijective_view(user) &&
             !along_all_pixels([&](int64_t axis) { return spans(user, axis); });
    }
    if (user->is<ir::Gather>()) return !is_padded_pool(user);
    if (user->is(Op::Select)) return !is_padded_pool(value);
    if (user->is(Op::Mul) || user->is(Op::Fma)) {
      if (value != operands[0] && value != operands[1]) return false;
      const Value other = operands[value == operands[0] ? 1 : 0];
      return argument_of(other) != argument_of(value) &&
             !along_all_pixels([&](int64_t axis) { return is_broadcast_along(other, axis); });
    }
    if (user->is<ir::Convolution>()) return value != operands[0];
    if (const auto* fold = user->as<ir::Reduce>()) return fold->op == Op::Min;
    return !user->is<ir::Elementwise, ir::Concat, ir::Copy>();
  }

  /// A pool whose windows leave the image gathers them, with an axis of taps beside each other one.
  bool is_padded_pool(Value value) const {
    const auto* gather = value->as<ir::Gather>();
    return gather != nullptr &&
           value->rank() == value->operands[0]->rank() + std::ssize(gather->indexing.indexed) &&
           std::ranges::none_of(value->operands | std::views::drop(1),
                                [&](Value index) { return reads_data_[index->id]; });
  }

  ir::Uses uses_;
  std::vector<AxisSet> pixel_axes_;
  std::vector<bool> reads_data_;
  std::vector<Exposure> exposures_;
};

}  // namespace

std::vector<bool> find_averaged_images(const ir::Graph& graph) {
  return ExposureFinder(graph).run();
}

}  // namespace braid::schedule
