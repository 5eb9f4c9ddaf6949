#include "ops/size_tensors.h"

#include <cmath>
#include <unordered_map>

#include "ops/fraction.h"

namespace braid::ops {
namespace {

using ir::Op;

/// Whether the dtype holds the size exactly. In a float there is then a bit to spare, so a quotient
/// that is not whole does not round to a whole number.
bool is_exact(const Size& size, DType type) {
  const auto lies_within = [&](int64_t least, int64_t most) {
    return guard(size >= least) && guard(size <= most);
  };
  if (type == DType::Float32) return lies_within(-(1 << 23), 1 << 23);
  if (type == DType::Float64) return lies_within(-(int64_t{1} << 52), int64_t{1} << 52);
  return !ir::is_float(type) &&
         lies_within(std::get<int64_t>(ir::lowest(type)), std::get<int64_t>(ir::highest(type)));
}

std::optional<Size> whole_literal(ir::Scalar number) {
  if (const auto* integer = std::get_if<int64_t>(&number)) return *integer;
  const double real = std::get<double>(number);
  if (real != std::trunc(real) || std::abs(real) > 0x1p52) return std::nullopt;
  return static_cast<int64_t>(real);
}

/// `rounding` is Op::Floor, Op::Ceil or Op::Trunc.
std::optional<Size> rounded_quotient(Op rounding, const Size& a, const Size& b) {
  if (guard(b == 0)) return std::nullopt;
  if (guard(b < 0)) return rounded_quotient(rounding, -a, -b);
  const bool rounds_up = rounding == Op::Ceil || (rounding == Op::Trunc && guard(a < 0));
  return rounds_up ? ceil_div(a, b) : a / b;
}

std::optional<Size> combine(Op op, DType type, const Size& a, const Size& b) {
  if (type == DType::Bool && !ir::is_comparison(op)) {
    if (op == Op::And) return a * b;
    if (op == Op::Or) return max(a, b);
    return op == Op::Xor ? std::optional<Size>(guard(a != b)) : std::nullopt;
  }
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Min: return min(a, b);
    case Op::Max: return max(a, b);
    case Op::Eq: return guard(a == b);
    case Op::Ne: return guard(a != b);
    case Op::Lt: return guard(a < b);
    case Op::Le: return guard(a <= b);
    case Op::Div:
      if (!ir::is_float(type)) return rounded_quotient(Op::Trunc, a, b);
      return guard(b > 0) ? exact_quotient(a, b) : std::nullopt;
    case Op::Rem: {
      const std::optional<Size> quotient = rounded_quotient(Op::Trunc, a, b);
      return quotient ? std::optional(a - *quotient * b) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

/// Evaluates the formula of a value of one element, on sizes in place of numbers.
class SizeReader {
 public:
  std::optional<Size> read(Value x) {
    // Traces compute a size in a few steps. The limit also bounds the recursion.
    constexpr size_t kMostNodes = 512;
    if (known_.contains(x->id)) return known_[x->id];
    if (!same(x->numel(), 1) || known_.size() >= kMostNodes) return std::nullopt;
    std::optional<Size>& size = known_[x->id];
    if (const auto result = evaluate(x); result && is_exact(*result, x->dtype)) size = result;
    return size;
  }

 private:
  std::optional<Size> evaluate(Value x) {
    if (const auto number = ir::as_literal(x)) return whole_literal(*number);
    if (const auto* number = x->as<ir::Number>()) return number->value;
    if (x->is<ir::View>()) return read(x->operands[0]);
    if (!x->is<ir::Elementwise>()) return std::nullopt;

    const Op op = x->as<ir::Elementwise>()->op;
    const Value first = x->operands[0];
    if (op == Op::Floor || op == Op::Ceil || op == Op::Trunc) return read_rounded(op, first);
    if (op == Op::Cast && !ir::is_float(x->dtype) && x->dtype != DType::Bool)
      return ir::is_float(first->dtype) ? read_rounded(Op::Trunc, first) : read(first);

    const std::optional<Size> a = read(first);
    if (!a) return std::nullopt;
    if (op == Op::Cast) return x->dtype == DType::Bool ? Size(guard(*a != 0)) : *a;
    if (op == Op::Select) return read(x->operands[guard(*a != 0) ? 1 : 2]);
    if (op == Op::Not && x->dtype == DType::Bool) return 1 - *a;
    if (op == Op::Neg) return -*a;
    if (op == Op::Abs) return abs(*a);
    const std::optional<Size> b = x->operands.size() == 2 ? read(x->operands[1]) : std::nullopt;
    return b ? combine(op, x->dtype, *a, *b) : std::nullopt;
  }

  /// A float that need not be whole: a quotient of sizes, or a size times a literal such as 0.75.
  std::optional<Size> read_rounded(Op rounding, Value x) {
    if (const auto whole = read(x)) return whole;
    if (!x->is(Op::Div) && !x->is(Op::Mul)) return std::nullopt;
    const std::optional<Size> a = read(x->operands[0]);
    if (!a) return std::nullopt;
    if (x->is(Op::Div)) {
      const std::optional<Size> b = read(x->operands[1]);
      return b ? rounded_quotient(rounding, *a, *b) : std::nullopt;
    }
    const std::optional<ir::Scalar> literal = ir::as_literal(x->operands[1]);
    const auto factor = literal ? as_fraction(std::get<double>(*literal)) : std::nullopt;
    if (!factor || !factor->is_binary() || !is_exact(*a * factor->numerator, x->dtype))
      return std::nullopt;
    return rounded_quotient(rounding, *a * factor->numerator, factor->denominator);
  }

  std::unordered_map<int32_t, std::optional<Size>> known_;
};

}  // namespace

std::optional<Size> size_held_by(Value x) {
  const std::optional<Size> size = SizeReader().read(x);
  // A size cannot tell which sign a float's zero has.
  return size && ir::is_float(x->dtype) && guard(*size == 0) ? std::nullopt : size;
}

}  // namespace braid::ops
