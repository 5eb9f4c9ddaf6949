#include "runtime/planning/size_arithmetic.h"

#include <ATen/core/interned_strings.h>

namespace braid::runtime {
namespace {

using ir::Size;
namespace aten = c10::aten;
namespace prim = c10::prim;

std::optional<Size> apply(c10::Symbol kind, const Size& a) {
  switch (kind) {
    case aten::Int:
    case aten::floor:
    case aten::ceil: return a;
    case aten::neg: return -a;
    case prim::abs: return abs(a);
    case aten::Bool: return guard(a != 0);
    default: return std::nullopt;
  }
}

std::optional<Size> apply(c10::Symbol kind, const Size& a, const Size& b) {
  switch (kind) {
    case aten::add: return a + b;
    case aten::sub: return a - b;
    case aten::mul: return a * b;
    case aten::floordiv: return a / b;
    case aten::remainder: return a % b;
    case prim::min: return min(a, b);
    case prim::max: return max(a, b);
    case aten::eq: return guard(a == b);
    case aten::ne: return guard(a != b);
    case aten::lt: return guard(a < b);
    case aten::le: return guard(a <= b);
    case aten::gt: return guard(a > b);
    case aten::ge: return guard(a >= b);
    default: return std::nullopt;
  }
}

/// The two ops that `for i in range(start, stop, step)` becomes.
std::optional<Size> apply(c10::Symbol kind, const Size& a, const Size& b, const Size& step) {
  if (kind == aten::__derive_index) return b + a * step;
  if (kind != aten::__range_length) return std::nullopt;
  return max(guard(step > 0) ? ceil_div(b - a, step) : ceil_div(a - b, -step), 0);
}

}  // namespace

std::optional<Size> apply_to_sizes(c10::Symbol kind, std::span<const Size> operands) {
  switch (operands.size()) {
    case 1: return apply(kind, operands[0]);
    case 2: return apply(kind, operands[0], operands[1]);
    case 3: return apply(kind, operands[0], operands[1], operands[2]);
    default: return std::nullopt;
  }
}

}  // namespace braid::runtime
