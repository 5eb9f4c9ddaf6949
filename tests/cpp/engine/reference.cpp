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

int64_t count_of(const Index& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

int64_t position(const Index& shape, const Index& index) {
  int64_t flat = 0;
  for (size_t d = 0; d < shape.size(); ++d) flat = flat * shape[d] + index[d];
  return flat;
}

template <typename Visit>
void for_each_index(const Index& shape, Visit visit) {
  Index index(shape.size());
  for (int64_t flat = 0, count = count_of(shape); flat < count; ++flat) {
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
    case Op::Fma: return a * b + c;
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
  Evaluator(const ir::Node& node, const ir::Binding& sizes, const std::vector<Numbers>& values,
            const std::vector<Numbers>& inputs)
      : node_(node), sizes_(sizes), values_(values), inputs_(inputs), shape_(bound(node.shape)) {
    for (const ir::Value operand : node.operands) shapes_.push_back(bound(operand->shape));
  }

  Numbers operator()(const ir::Input& kind) const { return inputs_[kind.slot]; }
  Numbers operator()(const ir::Literal& kind) const {
    return Numbers(count_of(shape_), as_double(kind.value));
  }
  Numbers operator()(const ir::Copy& /*kind*/) const { return in(0); }
  Numbers operator()(const ir::Number& kind) const {
    return {static_cast<double>(sizes_[kind.value])};
  }
  Numbers operator()(const auto& /*kind*/) const {
    broken_invariant("a product or part of a loop");
  }

  Numbers operator()(const ir::Weight& kind) const {
    const auto* data = static_cast<const float*>(kind.data);
    return {data, data + count_of(shape_)};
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
        [&](const Index& index, int64_t) { return in(0)[locate(kind.geometry, index)]; });
  }

  Numbers operator()(const ir::Reduce& kind) const {
    Numbers out(count_of(shape_), as_double(ir::identity_of(kind.op, node_.dtype)));
    for_each_index(shape(0), [&](Index index, int64_t flat) {
      for (const int64_t axis : kind.axes) index[axis] = 0;
      double& total = out[position(shape_, index)];
      total = compute(kind.op, node_.dtype, total, in(0)[flat], 0);
    });
    return out;
  }

  Numbers operator()(const ir::Scan& kind) const {
    Numbers out = in(0);
    const int64_t step = count_of({shape_.begin() + kind.axis + 1, shape_.end()});
    for_each_index(shape_, [&](const Index& index, int64_t flat) {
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
      out[locate(kind.window, index)] = in(1)[flat];
    });
    return out;
  }

  Numbers operator()(const ir::Scatter& kind) const {
    Numbers out = in(0);
    for_each_index(shape(1), [&](const Index& index, int64_t flat) {
      double& element =
          out[locate(kind.window, table_index(kind.indexing, kind.window.rank(), index, flat, 2))];
      element = in(1)[flat] + (kind.fold ? element : 0);  // these programs only add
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
      out.insert(out.end(), order.begin(), order.begin() + shape_.back());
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
    const Index filter(shape(1).begin() + 1, shape(1).end());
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
        sum += in(0)[position(shape(0), at)] * in(1)[out[1] * count_of(filter) + flat];
      });
      return sum;
    });
  }

 private:
  const Numbers& in(size_t operand) const { return values_[node_.operands[operand]->id]; }
  const Index& shape(size_t operand) const { return shapes_[operand]; }

  Index bound(const ir::Shape& shape) const {
    Index numbers;
    for (const ir::Size& size : shape) numbers.push_back(std::max<int64_t>(sizes_[size], 0));
    return numbers;
  }

  int64_t locate(const ir::Geometry& window, const Index& index) const {
    int64_t flat = sizes_[window.offset];
    for (size_t d = 0; d < index.size(); ++d) flat += index[d] * sizes_[window.strides[d]];
    return flat;
  }

  template <typename Element>
  Numbers tabulate(Element element) const {
    Numbers out(count_of(shape_));
    for_each_index(shape_,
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
  const ir::Binding& sizes_;
  const std::vector<Numbers>& values_;
  const std::vector<Numbers>& inputs_;
  Index shape_;
  std::vector<Index> shapes_;
};

class Interpreter {
 public:
  Interpreter(const ir::Graph& graph, const ir::Binding& sizes, const std::vector<Numbers>& inputs)
      : uses_(graph), sizes_(sizes), inputs_(inputs), values_(graph.nodes().size()) {}

  std::vector<Numbers> run() && {
    for (const ir::Value value : uses_.live()) {
      if (value->is<ir::Loop>()) {
        run_loop(value);
      } else if (value->loop == ir::kNoLoop && !value->is<ir::Yielded>()) {
        evaluate(value);
      }
    }
    return std::move(values_);
  }

 private:
  void evaluate(ir::Value value) {
    values_[value->id] = std::visit(Evaluator(*value, sizes_, values_, inputs_), value->kind);
  }

  void run_loop(ir::Value loop) {
    const ir::Loop& kind = *loop->as<ir::Loop>();
    std::vector<Numbers> yields;
    for (int64_t i = 0; i < kind.states; ++i)
      yields.push_back(values_[loop->operands[i]->operands[0]->id]);
    for (int64_t step = 0; step < sizes_[kind.steps]; ++step) {
      run_step(kind.id, step, yields);
      yields.clear();
      for (size_t i = kind.states; i < loop->operands.size(); ++i)
        yields.push_back(values_[loop->operands[i]->id]);
      for (const ir::Value result : uses_.users(loop)) {
        const auto& [index, stacked] = *result->as<ir::Yielded>();
        Numbers& out = values_[result->id];
        if (!stacked) out.clear();
        out.insert(out.end(), yields[index].begin(), yields[index].end());
      }
    }
  }

  void run_step(ir::LoopId loop, int64_t step, const std::vector<Numbers>& states) {
    for (const ir::Value value : uses_.live()) {
      if (value->loop != loop) continue;
      if (const auto* state = value->as<ir::State>()) {
        values_[value->id] = states[state->index];
      } else if (value->is<ir::Element>()) {
        const int64_t length = sizes_.numel(value->shape);
        const auto first = values_[value->operands[0]->id].begin() + step * length;
        values_[value->id].assign(first, first + length);
      } else {
        evaluate(value);
      }
    }
  }

  ir::Uses uses_;
  const ir::Binding& sizes_;
  const std::vector<Numbers>& inputs_;
  std::vector<Numbers> values_;
};

}  // namespace

std::vector<Numbers> interpret(const ir::Graph& graph, const ir::Binding& sizes,
                               const std::vector<Numbers>& inputs) {
  return Interpreter(graph, sizes, inputs).run();
}

}  // namespace braid::testing
