#include "ir/verify.h"

#include <algorithm>
#include <utility>

#include "ir/print.h"
#include "ir/quantization.h"
#include "support/error.h"

namespace braid::ir {
namespace {

/// Has an overload for each kind, so a new kind does not compile until it is verified.
class Verifier {
 public:
  explicit Verifier(const Node& node) : node_(node), operands_(node.operands) {}

  void operator()(const Input& kind) const {
    expect_leaf();
    expect(node_.rank() == 1 && kind.slot >= 0, "not flat memory");
  }

  void operator()(const Weight& /*kind*/) const {
    expect_leaf();
    expect(node_.rank() == 1 && is_constant(node_.shape), "not flat memory");
  }

  void operator()(const Literal& /*kind*/) const {
    expect_leaf();
    expect(!is_half(node_.dtype) || is_empty(node_.shape), "a half-precision literal");
  }

  void operator()(const Number& /*kind*/) const {
    expect_leaf();
    expect(node_.dtype == DType::Int64 && node_.rank() == 0, "not one int64");
  }

  void operator()(const Iota& /*kind*/) const {
    expect_leaf();
    expect(node_.dtype == DType::Int64, "not int64");
  }

  void operator()(const Elementwise& kind) const {
    const OpTraits& op = traits(kind.op);
    expect_operands(op.arity);
    for (const Value operand : operands_)
      expect(same(operand->shape, node_.shape), "shapes differ");
    if (kind.op == Op::Cast) return;
    if (kind.op == Op::Quantize) {
      return expect(operands_[0]->dtype == DType::Float32 && is_byte(node_.dtype), "dtypes differ");
    }

    const DType type = operands_.back()->dtype;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const bool is_condition = kind.op == Op::Select && i == 0;
      expect(operands_[i]->dtype == (is_condition ? DType::Bool : type), "dtypes differ");
    }
    expect(node_.dtype == (is_comparison(kind.op) ? DType::Bool : type), "dtypes differ");
    expect(op.domain == Domain::Stored || !is_half(type), "arithmetic on half precision");
    expect(op.domain != Domain::Floats || is_float(type), "needs floats");
    expect(op.domain != Domain::Integers || !is_float(type), "needs integers");
  }

  void operator()(const View& kind) const {
    expect_one_source();
    expect(same(kind.geometry.sizes, node_.shape), "shapes differ");
    expect_inside(kind.geometry);
  }

  void operator()(const Reduce& kind) const {
    expect_fold(kind.op);
    Shape kept = operands_[0]->shape;
    for (const int64_t axis : kind.axes) {
      expect_axis(axis);
      kept[axis] = 1;
    }
    expect(std::ranges::is_sorted(kind.axes) && same(kept, node_.shape), "shapes differ");
  }

  void operator()(const Scan& kind) const {
    expect_fold(kind.op);
    expect_axis(kind.axis);
    expect(same(operands_[0]->shape, node_.shape), "shapes differ");
  }

  void operator()(const Concat& kind) const {
    expect_axis(kind.axis);
    Size length = 0;
    for (const Value piece : operands_) {
      expect(piece->dtype == node_.dtype, "dtypes differ");
      expect(piece->rank() == node_.rank(), "shapes differ");
      Shape stretched = piece->shape;
      length += std::exchange(stretched[kind.axis], node_.shape[kind.axis]);
      expect(same(stretched, node_.shape), "shapes differ");
    }
    expect(same(length, node_.shape[kind.axis]), "the pieces do not fill the axis");
  }

  void operator()(const Gather& kind) const {
    expect(!operands_.empty() && operands_[0]->dtype == node_.dtype, "dtypes differ");
    expect_indexing(kind.indexing, operands_[0]->shape, node_.shape, 1);
  }

  void operator()(const Copy& /*kind*/) const {
    expect_one_source();
    expect(same(operands_[0]->shape, node_.shape), "shapes differ");
  }

  void operator()(const Update& kind) const {
    expect_operands(2);
    expect_write(kind.window);
    expect(same(operands_[1]->shape, kind.window.sizes), "shapes differ");
  }

  void operator()(const Scatter& kind) const {
    expect(operands_.size() >= 2, "wrong number of operands");
    expect_write(kind.window);
    expect_indexing(kind.indexing, kind.window.sizes, operands_[1]->shape, 2);
  }

  void operator()(const ArgSort& /*kind*/) const {
    expect_operands(1);
    const Shape& source = operands_[0]->shape;
    expect(node_.dtype == DType::Int64 && !is_half(operands_[0]->dtype), "dtypes differ");
    expect(node_.rank() > 0 && operands_[0]->rank() == node_.rank(), "shapes differ");
    expect(same(leading(source, 1), leading(node_.shape, 1)), "shapes differ");
    expect(guard(node_.shape.back() <= source.back()), "more indices than elements");
  }

  void operator()(const BagSum& /*kind*/) const {
    expect(operands_.size() == 4 || operands_.size() == 5, "wrong number of operands");
    const Value table = operands_[0];
    expect(is_float(node_.dtype) && compute_type(table->dtype) == node_.dtype, "dtypes differ");
    expect(table->rank() == 2 && table->shape[1].is_constant() &&
               same(node_.shape, {operands_[2]->numel(), table->shape[1]}) &&
               same(operands_[2]->shape, operands_[3]->shape),
           "shapes differ");
    for (const Value index : std::span(operands_).subspan(1, 3))
      expect(index->dtype == DType::Int64 && index->rank() == 1, "an index is not an int64 vector");
    if (operands_.size() < 5) return;
    expect(operands_[4]->dtype == node_.dtype, "dtypes differ");
    expect(same(operands_[4]->shape, operands_[1]->shape), "shapes differ");
  }

  void operator()(const Dequantize& kind) const {
    expect(operands_.size() == 2 || operands_.size() == 3, "wrong number of operands");
    expect(node_.dtype == DType::Float32, "dtypes differ");
    const Shape& shape = node_.shape;
    Shape stored = shape;
    if (kind.packing != Packing::None) {
      const bool halves = kind.packing == Packing::Nibbles;
      const int64_t step = kBytesInALane * (halves ? 2 : 1);
      expect(shape.size() == 2 && same(shape[1] % step, 0), "no such matrix is packed");
      expect(operands_[0]->dtype == (halves ? DType::UInt8 : DType::Int8), "dtypes differ");
      stored = {round_up(shape[0], kPackedRows) / kSliver, shape[1] / step, kSliver, kBytesInALane};
    }
    expect(same(operands_[0]->shape, stored), "shapes differ");
    for (const Value blocks : std::span(operands_).subspan(1)) {
      expect(std::ranges::equal(blocks->shape, shape, divides), "the blocks do not fill the shape");
    }
  }

  void operator()(const MatMul& /*kind*/) const {
    expect_factors();
    const Shape& a = operands_[0]->shape;
    const Shape& b = operands_[1]->shape;
    expect(a.size() >= 2 && a.size() == b.size() && a.size() == node_.shape.size(), "ranks differ");
    expect(same(leading(a, 1), leading(node_.shape, 1)) && same(leading(a, 2), leading(b, 2)) &&
               same(a.back(), b[b.size() - 2]) && same(b.back(), node_.shape.back()),
           "shapes differ");
    expect_bias(node_.shape.back());
  }

  void operator()(const Convolution& kind) const {
    expect_factors();
    const Window& window = kind.window;
    const Shape& x = operands_[0]->shape;
    const Shape& w = operands_[1]->shape;
    const size_t spatial = window.stride.size();
    expect(window.padding.size() == spatial && window.dilation.size() == spatial &&
               x.size() == spatial + 2 && w.size() == x.size() && node_.shape.size() == x.size(),
           "ranks differ");
    expect(same(x[0], node_.shape[0]) && same(x[1], w[1] * window.groups) &&
               same(w[0], node_.shape[1]) && same(w[0] % window.groups, 0),
           "shapes differ");
    expect_bias(w[0]);
  }

  /// Where its kernels read and write is for the schedule's verifier to check.
  void operator()(const Product& kind) const {
    using enum Product::Role;
    expect_operands(std::ssize(kind.roles));
    expect(operands_.size() >= 2 && kind.roles[0] == A && kind.roles[1] == B, "needs two factors");
    const ProductLayout& layout = kind.layout;
    expect(node_.rank() == layout.batch_rank + layout.row_rank + 1, "ranks differ");
    expect(operands_[0]->rank() > node_.rank(), "ranks differ");
    expect(same(leading(operands_[0]->shape, operands_[0]->rank() - node_.rank() + 1),
                leading(node_.shape, 1)),
           "shapes differ");
    expect(node_.dtype == layout.result_type(), "dtypes differ");
  }

  void operator()(const State& /*kind*/) const {
    expect_one_source();
    expect(operands_[0]->loop == kNoLoop, "loops do not nest");
    expect(same(operands_[0]->shape, node_.shape), "shapes differ");
  }

  void operator()(const Element& /*kind*/) const {
    expect_one_source();
    const Shape& sequence = operands_[0]->shape;
    expect(operands_[0]->loop == kNoLoop, "loops do not nest");
    expect(!sequence.empty() && same({sequence.begin() + 1, sequence.end()}, node_.shape),
           "shapes differ");
  }

  void operator()(const Loop& kind) const {
    expect(std::ssize(operands_) >= 2 * kind.states, "wrong number of operands");
    expect(guard(kind.steps >= 1), "no steps");
    for (int64_t index = 0; index < kind.states; ++index) {
      const Value state = operands_[index];
      const Value next = operands_[kind.states + index];
      expect(state->is<State>() && state->as<State>()->index == index, "not the loop's state");
      expect(state->dtype == next->dtype, "dtypes differ");
      expect(same(state->shape, next->shape), "shapes differ");
    }
  }

  void operator()(const Tracked& /*kind*/) const {
    expect_operands(1);
    expect(operands_[0]->dtype == node_.dtype, "dtypes differ");
    expect(same(operands_[0]->shape, node_.shape), "shapes differ");
  }

  void operator()(const Yielded& kind) const {
    expect(operands_.size() == 1 && operands_[0]->is<Loop>(), "needs a loop");
    const std::vector<Value>& of_loop = operands_[0]->operands;
    const Loop& loop = *operands_[0]->as<Loop>();
    expect(kind.index >= 0 && loop.states + kind.index < std::ssize(of_loop), "no such yield");
    const Value yield = of_loop[loop.states + kind.index];
    Shape shape = yield->shape;
    if (kind.stacked) shape.insert(shape.begin(), loop.steps);
    expect(yield->dtype == node_.dtype, "dtypes differ");
    expect(same(shape, node_.shape), "shapes differ");
  }

 private:
  static bool divides(const Size& part, const Size& whole) {
    return same(part, whole) || (part.is_constant() && same(whole % part.fixed(), 0));
  }

  /// All but the last `dropped` sizes.
  static Shape leading(const Shape& shape, int64_t dropped) {
    return {shape.begin(), shape.end() - dropped};
  }

  void expect(bool holds, std::string_view problem) const {
    if (holds) return;
    std::string message = fmt::format("{} in {}", problem, print(node_));
    for (const Value operand : operands_) message += "\n  " + print(*operand);
    broken_invariant(message);
  }

  void expect_operands(int64_t count) const {
    expect(std::ssize(operands_) == count, "wrong number of operands");
  }

  void expect_leaf() const { expect_operands(0); }

  void expect_one_source() const {
    expect_operands(1);
    expect(operands_[0]->dtype == node_.dtype, "dtypes differ");
  }

  void expect_axis(int64_t axis) const { expect(axis >= 0 && axis < node_.rank(), "no such axis"); }

  /// What cannot be proved is guarded, so the window is inside in every call that the plan serves.
  void expect_inside(const Geometry& window) const {
    expect(window.strides.size() == window.sizes.size(), "ranks differ");
    expect((guard(window.first() >= 0) && guard(window.last() < operands_[0]->numel())) ||
               guard_empty(window.sizes),
           "window out of bounds");
  }

  void expect_fold(Op op) const {
    expect_one_source();
    expect(operands_[0]->rank() == node_.rank(), "ranks differ");
    expect(op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max, "not a fold");
    expect(!is_half(node_.dtype), "arithmetic on half precision");
  }

  void expect_write(const Geometry& window) const {
    const Value base = operands_[0];
    expect(is_owned_copy(base) || base->is<Input, Update, Scatter>(),
           "the base may not be written");
    expect(base->dtype == operands_[1]->dtype && base->dtype == node_.dtype, "dtypes differ");
    expect(same(base->shape, node_.shape), "shapes differ");
    expect_inside(window);
  }

  void expect_indexing(const Indexing& indexing, const Shape& table, const Shape& walked,
                       size_t first_index) const {
    expect(operands_.size() == first_index + indexing.indexed.size(), "wrong number of indices");
    for (size_t i = first_index; i < operands_.size(); ++i) {
      expect(operands_[i]->dtype == DType::Int64, "an index is not int64");
      expect(same(operands_[i]->shape, walked), "shapes differ");
    }
    for (const int64_t axis : indexing.indexed) {
      expect(axis >= 0 && axis < std::ssize(table), "no such axis");
    }
    expect(indexing.walks.size() == walked.size(), "wrong number of walks");
    for (size_t d = 0; d < walked.size(); ++d) {
      const int64_t axis = indexing.walks[d];
      expect(axis < std::ssize(table), "no such axis");
      expect(axis < 0 || guard(walked[d] <= table[axis]), "a walk leaves the table");
    }
  }

  void expect_factors() const {
    expect(operands_.size() == 2 || operands_.size() == 3, "wrong number of operands");
    if (node_.is<MatMul>() && node_.dtype == DType::Int32)
      return expect(is_byte(operands_[0]->dtype) && is_byte(operands_[1]->dtype), "needs bytes");
    expect(node_.dtype == DType::Float32 || node_.dtype == DType::Float64, "needs floats");
    expect(compute_type(operands_[0]->dtype) == node_.dtype &&
               compute_type(operands_[1]->dtype) == node_.dtype,
           "dtypes differ");
  }

  void expect_bias(const Size& length) const {
    if (operands_.size() < 3) return;
    expect(operands_[2]->dtype == node_.dtype, "dtypes differ");
    expect(guard_equal(operands_[2]->shape, {length}), "shapes differ");
  }

  const Node& node_;
  const std::vector<Value>& operands_;
};

}  // namespace

void verify(const Node& node) {
  for (const Value operand : node.operands) {
    invariant(operand && operand->graph == node.graph, "an operand is not of this graph");
    const LoopId loop = node.is<Loop>() ? node.as<Loop>()->id : node.loop;
    invariant(operand->loop == kNoLoop || operand->loop == loop, "an operand is of another loop");
  }
  std::visit(Verifier(node), node.kind);
}

}  // namespace braid::ir
