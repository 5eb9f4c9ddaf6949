#include <algorithm>
#include <cctype>
#include <deque>
#include <map>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/pointwise.h"
#include "ops/product.h"
#include "ops/views.h"

// Every operand is viewed with the same axes: the result's, then the summed ones, with size 1 where
// it lacks one. Operands are then multiplied in pairs, in eager's order and with eager's layouts.

namespace braid::ops {
namespace {

/// A letter, or for the axes under an ellipsis, a negative place counted from its end.
using Labels = std::vector<int>;

/// The ellipsis, if there is one, stands for `hidden_axes(number of letters)` axes.
Labels parse_labels(std::string_view text, const std::function<int64_t(int64_t)>& hidden_axes) {
  const size_t ellipsis = text.find("...");
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis) {
      const int64_t count = hidden_axes(std::ranges::count_if(text, is_letter));
      for (auto place = static_cast<int>(-count); place < 0; ++place) labels.push_back(place);
      i += 2;
    } else if (text[i] != ' ') {
      require(is_letter(text[i]), "the equation has a stray '{}'", text[i]);
      labels.push_back(text[i]);
    }
  }
  return labels;
}

struct Equation {
  std::vector<Labels> operands;
  Labels axes;  ///< the result's, then the summed ones
  int64_t result_rank;
};

Equation parse_equation(std::string_view text, const std::vector<Tensor>& tensors) {
  const size_t arrow = text.find("->");
  std::string_view terms = text.substr(0, arrow);
  require(std::ranges::count(terms, ',') + 1 == std::ssize(tensors),
          "the equation does not have {} operands", tensors.size());
  Equation equation{};
  std::map<int, int> uses;
  for (const Tensor& x : tensors) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Labels labels = parse_labels(term, [&](int64_t letters) { return x.rank() - letters; });
    require(std::ssize(labels) == x.rank(), "'{}' does not label {} axes", term, x.rank());
    for (const int label : labels) ++uses[label];
    equation.operands.push_back(labels);
  }

  if (arrow != std::string_view::npos) {
    const int64_t hidden = std::distance(uses.begin(), uses.lower_bound(0));
    equation.axes = parse_labels(text.substr(arrow + 2), [&](int64_t) { return hidden; });
  } else {
    for (const auto [label, count] : uses) {
      if (label < 0 || count == 1) equation.axes.push_back(label);
    }
  }
  equation.result_rank = std::ssize(equation.axes);
  for (const int label : equation.axes) {
    require(uses.erase(label) == 1, "the result has a repeated or unknown label");
  }
  for (const auto [label, count] : uses) equation.axes.push_back(label);
  return equation;
}

/// A repeated label takes the diagonal.
Tensor align(const Tensor& x, const Labels& labels, const Labels& axes) {
  Geometry aligned{Shape(axes.size(), 1), Strides(axes.size(), 1), x.geometry().offset};
  std::vector<bool> is_seen(axes.size());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto place = std::ranges::find(axes, labels[axis]) - axes.begin();
    require(!is_seen[place] || guard(aligned.sizes[place] == x.size(axis)),
            "a diagonal is not square");
    aligned.sizes[place] = x.size(axis);
    aligned.strides[place] = x.strides()[axis] + (is_seen[place] ? aligned.strides[place] : 0);
    is_seen[place] = true;
  }
  return x.view(aligned);
}

Tensor sum_over(const Tensor& x, const Axes& axes) {
  if (axes.empty()) return x;
  const DType type = ir::is_float(x.dtype()) ? x.dtype() : DType::Int64;
  return make_tensor(ir::cast(sum(x.read(ir::compute_type(type)), axes), type));
}

Axes joined(std::initializer_list<Axes> lists) {
  Axes all;
  for (const Axes& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// x as [batch..., rows, columns]. Its other axes have size 1.
Value as_matrices(Value x, const Axes& batch, const Axes& rows, const Axes& columns,
                  const Axes& others) {
  Shape shape;
  for (const int64_t axis : batch) shape.push_back(x->shape[axis]);
  shape.insert(shape.end(), {extent(x, rows), extent(x, columns)});
  return ir::reshape(ir::permute(x, joined({batch, rows, columns, others})), shape);
}

/// The sum over `summed` of a * b, as a matrix product.
Tensor contract(Tensor a, Tensor b, const Axes& summed) {
  Shape shape = ir::broadcast_shapes(a.sizes(), b.sizes());
  Axes batch;
  Axes rows;
  Axes columns;
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (std::ranges::count(summed, axis) > 0) {
      shape[axis] = 1;
    } else {
      (same(a.size(axis), 1) ? columns : same(b.size(axis), 1) ? rows : batch).push_back(axis);
    }
  }
  if (!rows.empty() && !columns.empty() && columns.back() < rows.front()) {
    std::swap(a, b);
    std::swap(rows, columns);
  }
  const Value result = product(as_matrices(a.read(), batch, rows, summed, columns),
                               as_matrices(b.read(), batch, summed, columns, rows));
  const Axes order = joined({batch, rows, summed, columns});
  const Geometry layout{shape, ir::dense_strides(shape, order)};
  return make_tensor(ir::cast(result, a.dtype())).view(layout);
}

/// Sums over every axis from `first_summed` on that none of the `waiting` operands has.
Tensor multiply(const Call& call, const Tensor& a, const Tensor& b, int64_t first_summed,
                const std::deque<Tensor>& waiting) {
  Axes in_a;
  Axes in_b;
  Axes in_both;
  for (int64_t axis = first_summed; axis < a.rank(); ++axis) {
    const auto has_axis = [axis](const Tensor& x) { return !same(x.size(axis), 1); };
    if (std::ranges::any_of(waiting, has_axis) || !(has_axis(a) || has_axis(b))) continue;
    (!has_axis(a) ? in_b : has_axis(b) ? in_both : in_a).push_back(axis);
  }
  if (!in_both.empty()) return contract(sum_over(a, in_a), sum_over(b, in_b), in_both);
  const Operands x(call, Domain::Any, {sum_over(a, in_a), sum_over(b, in_b)});
  return x.result(x[0] * x[1]);
}

Tensor take_out(std::deque<Tensor>& operands, int64_t place) {
  require(place >= 0 && place < std::ssize(operands), "the path is out of range");
  Tensor taken = operands[place];
  operands.erase(operands.begin() + place);
  return taken;
}

Argument einsum(const Call& call) {
  const std::vector<Tensor> tensors = call["tensors"].tensors();
  const Equation equation = parse_equation(call["equation"].string(), tensors);
  const std::vector<int64_t> path = call["path"].integers();
  require(call["path"].is_none() || path.size() == std::max<size_t>(2 * tensors.size() - 2, 1),
          "the path has the wrong length");

  std::deque<Tensor> operands;
  for (size_t i = 0; i < tensors.size(); ++i) {
    operands.push_back(align(tensors[i], equation.operands[i], equation.axes));
  }
  for (size_t step = 0; operands.size() > 1; step += 2) {
    const auto [first, second] =
        std::minmax({path.empty() ? 0 : path[step], path.empty() ? 1 : path[step + 1]});
    require(first != second, "the path names an operand twice");
    const Tensor b = take_out(operands, second);
    const Tensor a = take_out(operands, first);
    const Tensor result = multiply(call, a, b, equation.result_rank, operands);
    operands.insert(path.empty() ? operands.begin() : operands.end(), result);
  }

  Tensor result = operands.front();
  const Axes axes = ir::all_axes(result.rank());
  if (tensors.size() == 1) {
    result = sum_over(result, {axes.begin() + equation.result_rank, axes.end()});
  }
  if (result.rank() == equation.result_rank) return result;
  return reshape(result, {result.sizes().begin(), result.sizes().begin() + equation.result_rank});
}

}  // namespace

void define_einsum(Table& table) {
  table.begin_heading("Products");
  table.define("einsum", einsum).autocast(Autocast::InnerSteps).aliasing(Aliasing::Undeclared);
}

}  // namespace braid::ops
