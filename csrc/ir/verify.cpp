#include "ir/verify.h"

#include <algorithm>

#include "ir/print.h"
#include "support/error.h"

namespace braid::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Node& node) : node_(node), operands_(node.operands) {}

  void operator()(const auto& /*leaf or copy*/) const {}

  void operator()(const Elementwise& kind) const {
    const Op op = kind.op;
    expect(std::ssize(operands_) == traits(op).arity, "wrong number of operands");
    for (const Value operand : operands_) expect(operand->shape == node_.shape, "shapes differ");
    if (op == Op::Cast) return;

    const DType type = operands_.back()->dtype;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const bool is_condition = op == Op::Select && i == 0;
      expect(operands_[i]->dtype == (is_condition ? DType::Bool : type), "dtypes differ");
    }
    expect(op == Op::Select || !is_half(type), "arithmetic on half precision");
    expect(op < Op::Fma || is_float(type), "needs floats");
    expect(op < Op::Not || op >= Op::Fma || !is_float(type), "needs integers");
  }

  void operator()(const View& kind) const { expect_inside(kind.geometry); }
  void operator()(const Reduce& kind) const { expect_fold(kind.op); }
  void operator()(const Scan& kind) const { expect_fold(kind.op); }

  void operator()(const Concat& /*kind*/) const {
    for (const Value piece : operands_) expect(piece->dtype == node_.dtype, "dtypes differ");
  }

  void operator()(const Gather& kind) const {
    expect_indexing(kind.indexing, operands_[0]->shape, node_.shape, 1);
  }

  void operator()(const Update& kind) const { expect_write(kind.window); }

  void operator()(const Scatter& kind) const {
    expect_write(kind.window);
    expect_indexing(kind.indexing, kind.window.sizes, operands_[1]->shape, 2);
  }

  void operator()(const MatMul& /*kind*/) const { expect_product(); }
  void operator()(const Convolution& /*kind*/) const { expect_product(); }

 private:
  void expect(bool holds, std::string_view problem) const {
    if (holds) return;
    std::string message = fmt::format("{} in {}", problem, print(node_));
    for (const Value operand : operands_) message += "\n  " + print(*operand);
    broken_invariant(message);
  }

  void expect_inside(const Geometry& window) const {
    expect(window.first() >= 0 && window.last() < operands_[0]->numel(), "window out of bounds");
  }

  void expect_fold(Op op) const {
    expect(op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max, "not a fold");
    expect(!is_half(node_.dtype), "arithmetic on half precision");
  }

  void expect_write(const Geometry& window) const {
    const Value base = operands_[0];
    const bool owned = base->is<Copy>() && base->as<Copy>()->owner != 0;
    expect(owned || base->is<Input, Update, Scatter>(), "the base may not be written");
    expect(base->dtype == operands_[1]->dtype, "dtypes differ");
    expect_inside(window);
  }

  void expect_indexing(const Indexing& indexing, const Shape& table, const Shape& walked,
                       size_t first_index) const {
    expect(operands_.size() == first_index + indexing.indexed.size(), "wrong number of indices");
    for (size_t i = first_index; i < operands_.size(); ++i) {
      expect(operands_[i]->dtype == DType::Int64, "an index is not int64");
    }
    expect(indexing.walks.size() == walked.size(), "wrong number of walks");
    for (size_t d = 0; d < walked.size(); ++d) {
      const int64_t axis = indexing.walks[d];
      expect(axis < 0 || walked[d] <= table.at(axis), "a walk leaves the table");
    }
  }

  void expect_product() const {
    const DType b = operands_[1]->dtype;
    expect(node_.dtype == DType::Float32 || node_.dtype == DType::Float64, "needs floats");
    expect(compute_type(b) == node_.dtype, "dtypes differ");
  }

  const Node& node_;
  const std::vector<Value>& operands_;
};

}  // namespace

void verify(const Node& node) {
  for (const Value operand : node.operands) {
    invariant(operand && operand->graph == node.graph, "an operand is not of this graph");
  }
  std::visit(Verifier(node), node.kind);
}

}  // namespace braid::ir
