#include "engine/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/build.h"
#include "ir/uses.h"
#include "support/error.h"

namespace braid::testing {
namespace {

using ir::Op;
using Index = std::vector<int64_t>;

double as_double(ir::Scalar value) {
  return std::visit([](auto n) { return static_cast<double>(n); }, value);
}

int64_t position(const ir::Geometry& window, const Index& index) {
  return std::inner_product(index.begin(), index.end(), window.strides.begin(), window.offset);
}

int64_t position(const ir::Shape& shape, const Index& index) {
  int64_t flat = 0;
  for (size_t d = 0; d < shape.size(); ++d) flat = flat * shape[d] + index[d];
  return flat;
}

template <typename Visit>
void for_each_index(const ir::Shape& shape, Visit visit) {
  Index index(shape.size());
  for (int64_t flat = 0, count = ir::numel(shape); flat < count; ++flat) {
    visit(index, flat);
    for (size_t d = shape.size(); d-- > 0 && ++index[d] == shape[d];) index[d] = 0;
  }
}

double compute(Op op, ir::DType dtype, double a, double b, double c) {
  switch (op) {
    case Op::Cast: return ir::is_float(dtype) ? a : as_double(ir::convert(a, dtype));
    case Op::Select: return a != 0 ? b : c;
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Neg: return -a;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Lt: return a < b ? 1 : 0;
    case Op::Rem: return std::fmod(a, b);
    case Op::Le: return a <= b ? 1 : 0;
    case Op::SoftmaxExp: return std::exp(a);
    case Op::CheckIndex: return a;
    default: broken_invariant("the reference lacks this op");
  }
}

class Evaluator {
 public:
  Evaluator(const ir::Node& node, const std::vector<Numbers>& values,
            const std::vector<Numbers>& inputs)
      : node_(node), values_(values), inputs_(inputs) {}

  Numbers operator()(const ir::Input& kind) const { return inputs_[kind.slot]; }
  Numbers operator()(const ir::Literal& kind) const {
    return Numbers(node_.numel(), as_double(kind.value));
  }
  Numbers operator()(const ir::Copy& /*kind*/) const { return in(0); }
  Numbers operator()(const ir::Product& /*kind*/) const { broken_invariant("not a source graph"); }

  Numbers operator()(const ir::Weight& kind) const {
    const auto* data = static_cast<const float*>(kind.data);
    return {data, data + node_.numel()};
  }

  Numbers operator()(const ir::Iota& /*kind*/) const {
    return tabulate([](const Index&, int64_t flat) { return static_cast<double>(flat); });
  }

  Numbers operator()(const ir::Elementwise& kind) const {
    const size_t last = node_.operands.size() - 1;
    return tabulate([&](const Index&, int64_t i) {
      return compute(kind.op, node_.dtype, in(0)[i], in(std::min<size_t>(1, last))[i], in(last)[i]);
    });
  }

  Numbers operator()(const ir::View& kind) const {
    return tabulate(
        [&](const Index& index, int64_t) { return in(0)[position(kind.geometry, index)]; });
  }

  Numbers operator()(const ir::Reduce& kind) const {
    Numbers out(node_.numel(), as_double(ir::identity_of(kind.op, node_.dtype)));
    for_each_index(shape(0), [&](Index index, int64_t flat) {
      for (const int64_t axis : kind.axes) index[axis] = 0;
      double& total = out[position(node_.shape, index)];
      total = compute(kind.op, node_.dtype, total, in(0)[flat], 0);
    });
    return out;
  }

  Numbers operator()(const ir::Scan& kind) const {
    Numbers out = in(0);
    const int64_t step = ir::contiguous_strides(node_.shape)[kind.axis];
    for_each_index(node_.shape, [&](const Index& index, int64_t flat) {
      if (index[kind.axis] > 0)
        out[flat] = compute(kind.op, node_.dtype, out[flat - step], out[flat], 0);
    });
    return out;
  }

  Numbers operator()(const ir::Concat& kind) const {
    return tabulate([&](Index index, int64_t) {
      size_t piece = 0;
      while (index[kind.axis] >= shape(piece)[kind.axis])
        index[kind.axis] -= shape(piece++)[kind.axis];
      return in(piece)[position(shape(piece), index)];
    });
  }

  Numbers operator()(const ir::Gather& kind) const {
    return tabulate([&](const Index& index, int64_t flat) {
      return in(0)[position(shape(0), table_index(kind.indexing, shape(0).size(), index, flat, 1))];
    });
  }

  Numbers operator()(const ir::Update& kind) const {
    Numbers out = in(0);
    for_each_index(shape(1), [&](const Index& index, int64_t flat) {
      out[position(kind.window, index)] = in(1)[flat];
    });
    return out;
  }

  Numbers operator()(const ir::Scatter& kind) const {
    Numbers out = in(0);
    for_each_index(shape(1), [&](const Index& index, int64_t flat) {
      double& element = out[position(
          kind.window, table_index(kind.indexing, kind.window.rank(), index, flat, 2))];
      element = in(1)[flat] + (kind.accumulate ? element : 0);
    });
    return out;
  }

  Numbers operator()(const ir::ArgSort& kind) const {
    const int64_t length = shape(0).back();
    Numbers out;
    for (int64_t row = 0; row < std::ssize(in(0)); row += length) {
      Index order = ir::all_axes(length);
      std::ranges::sort(order, {}, [&](int64_t i) {
        return std::pair(in(0)[row + i] * (kind.descending ? -1 : 1), i);
      });
      out.insert(out.end(), order.begin(), order.begin() + node_.shape.back());
    }
    return out;
  }

  Numbers operator()(const ir::MatMul& /*kind*/) const {
    const int64_t m = shape(0)[node_.rank() - 2];
    const int64_t k = shape(0).back();
    const int64_t n = shape(1).back();
    return tabulate([&](const Index&, int64_t flat) {
      double sum = 0;
      for (int64_t i = 0; i < k; ++i)
        sum += in(0)[flat / n * k + i] * in(1)[(flat / n / m * k + i) * n + flat % n];
      return sum;
    });
  }

  Numbers operator()(const ir::Convolution& kind) const {
    const ir::Window& w = kind.window;
    const ir::Shape filter(shape(1).begin() + 1, shape(1).end());
    return tabulate([&](const Index& out, int64_t) {
      double sum = 0;
      Index at = out;
      for_each_index(filter, [&](const Index& tap, int64_t flat) {
        at[1] = out[1] / (shape(1)[0] / w.groups) * filter[0] + tap[0];
        for (size_t d = 0; d < w.stride.size(); ++d) {
          const int64_t reach = tap[1 + d] * w.dilation[d] - w.padding[d];
          if (w.transposed && (out[2 + d] - reach) % w.stride[d] != 0) return;
          at[2 + d] =
              w.transposed ? (out[2 + d] - reach) / w.stride[d] : out[2 + d] * w.stride[d] + reach;
          if (at[2 + d] < 0 || at[2 + d] >= shape(0)[2 + d]) return;
        }
        sum += in(0)[position(shape(0), at)] * in(1)[out[1] * ir::numel(filter) + flat];
      });
      return sum;
    });
  }

 private:
  const Numbers& in(size_t operand) const { return values_[node_.operands[operand]->id]; }
  const ir::Shape& shape(size_t operand) const { return node_.operands[operand]->shape; }

  template <typename Element>
  Numbers tabulate(Element element) const {
    Numbers out(node_.numel());
    for_each_index(node_.shape,
                   [&](const Index& index, int64_t flat) { out[flat] = element(index, flat); });
    return out;
  }

  Index table_index(const ir::Indexing& indexing, size_t rank, const Index& walked, int64_t flat,
                    size_t first_index) const {
    Index index(rank);
    for (size_t k = 0; k < indexing.indexed.size(); ++k)
      index[indexing.indexed[k]] = static_cast<int64_t>(in(first_index + k)[flat]);
    for (size_t d = 0; d < walked.size(); ++d) {
      if (indexing.walks[d] >= 0) index[indexing.walks[d]] += walked[d];
    }
    return index;
  }

  const ir::Node& node_;
  const std::vector<Numbers>& values_;
  const std::vector<Numbers>& inputs_;
};

}  // namespace

std::vector<Numbers> interpret(const ir::Graph& graph, const std::vector<Numbers>& inputs) {
  const ir::Uses uses(graph);
  std::vector<Numbers> values(graph.nodes().size());
  for (const ir::Value value : uses.live())
    values[value->id] = std::visit(Evaluator(*value, values, inputs), value->kind);
  return values;
}

}  // namespace braid::testing
