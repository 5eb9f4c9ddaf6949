#include "ops/product.h"

#include <fmt/ranges.h>

#include "ops/call.h"
#include "ops/formulas.h"

namespace braid::ops {
namespace {

Value drop_axis(Value x, int64_t axis) { return ir::select_index(x, axis, 0); }

/// Both operands have rank 2 or more.
Value matrix_product(Value a, Value b) {
  const Size k = a->shape.back();
  require(guard(b->shape[b->rank() - 2] == k), "cannot multiply {} by {}", a->shape, b->shape);
  const bool is_dot = same(a->shape[a->rank() - 2], 1) && same(b->shape.back(), 1);
  if (ir::is_float(a->dtype) && !same(k, 1) && !is_dot) return ir::matmul(widened(a), b);

  const Value terms =
      ir::unsqueeze(widened(a), a->rank()) * ir::unsqueeze(widened(b), b->rank() - 2);
  return drop_axis(sum(terms, {terms->rank() - 2}), terms->rank() - 2);
}

}  // namespace

Value product(Value a, Value b) {
  require(a->dtype == b->dtype && a->dtype != DType::Bool, "cannot multiply {} by {}",
          ir::name_of(a->dtype), ir::name_of(b->dtype));
  require(a->rank() > 0 && b->rank() > 0, "cannot multiply a 0-dim tensor as a matrix");
  if (b->rank() == 1) return drop_axis(product(a, ir::unsqueeze(b, 1)), a->rank() - 1);
  if (b->rank() > 2) {
    return a->rank() > 1 ? matrix_product(a, b)
                         : drop_axis(matrix_product(ir::unsqueeze(a, 0), b), b->rank() - 2);
  }
  // With one matrix on the right, all of a's leading axes are rows of one product.
  Shape shape(a->shape.begin(), a->shape.end() - 1);
  const Value rows = ir::reshape(a, {ir::numel(shape), a->shape.back()});
  shape.push_back(b->shape[1]);
  return ir::reshape(matrix_product(rows, b), shape);
}

Value project(Value x, Value weight, Value bias) {
  require(weight->rank() == 1 || weight->rank() == 2, "a weight has rank {}", weight->rank());
  const Value result = product(x, ir::transpose(weight, 0, weight->rank() - 1));
  if (!bias) return result;
  require(bias->dtype == x->dtype, "the bias is not {}", ir::name_of(x->dtype));
  return result + ir::expand(widened(bias), result->shape);
}

}  // namespace braid::ops
