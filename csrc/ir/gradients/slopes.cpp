#include "ir/gradients/slopes.h"

#include <numbers>

#include "ir/formula.h"
#include "support/error.h"

// Each formula reads what eager's does, the operand or the result, and so has its infinities and
// NaNs. It also tells which tensors eager would have kept from being written to.

namespace braid::ir {
namespace {

using enum Op;
using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2, std::numbers::sqrt2;

/// y = op(x), and g is y's gradient.
Value of_unary(Op op, Value x, Value y, Value g) {
  switch (op) {
    case Cast:
    case CheckFinite: return g;
    case Neg: return -g;
    case Abs: return g * sign(x);
    case Floor:
    case Ceil:
    case Trunc:
    case Round: return {};
    case Sqrt: return g / (2 * y);
    case Exp:
    case SoftmaxExp: return g * y;
    case Exp2: return g * y * ln2;
    case Expm1: return g * (y + 1);
    case Log: return g / x;
    case Log2: return g / (x * ln2);
    case Log10: return g / (x * ln10);
    case Log1p: return g / (x + 1);
    case Sin: return g * cos(x);
    case Cos: return g * -sin(x);
    case Tan: return g * (1 + y * y);
    case Asin: return g / sqrt(1 - x * x);
    case Acos: return -g / sqrt(1 - x * x);
    case Atan: return g / (x * x + 1);
    case Sinh: return g * apply(Cosh, {x});
    case Cosh: return g * apply(Sinh, {x});
    case Tanh: return g * (1 - y * y);
    case Asinh: return g / sqrt(x * x + 1);
    case Acosh: return g / sqrt(x * x - 1);
    case Atanh: return g / (1 - x * x);
    case Erf: return g * exp(-(x * x)) * (2 * inv_sqrtpi);
    case Erfc: return g * exp(-(x * x)) * (-2 * inv_sqrtpi);
    case Sigmoid: return g * (1 - y) * y;
    case NormalCdf: return g * softmax_exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
    default: broken_invariant("every primitive on floats has a derivative");
  }
}

/// y = op(a, b).
Value of_binary(Op op, Value a, Value b, Value y, Value g, bool is_first) {
  const Value own = is_first ? a : b;
  const Value other = is_first ? b : a;
  switch (op) {
    case Add: return g;
    case Sub: return is_first ? g : -g;
    case Mul: return g * other;
    case Div: return is_first ? g / b : -g * (y / b);
    case Rem: return is_first ? g : -g * trunc(a / b);
    case Min: return where(own > other, 0, where(equal(a, b), g * 0.5, g));
    case Max: return where(own < other, 0, where(equal(a, b), g * 0.5, g));
    case Pow:
      return is_first ? where(equal(b, 0), 0, g * (b * pow(a, b - 1)))
                      : g * where(equal(a, 0) & (b >= 0), 0, y * log(a));
    case CopySign: return is_first ? g * where(equal(a, 0), 0, y / a) : Value();
    case Hypot: return g * (own / y);
    case Atan2: {
      const Value square = a * a + b * b;
      return g * (is_first ? b : -a) * where(equal(square, 0), 0, 1 / square);
    }
    default: broken_invariant("every primitive on floats has a derivative");
  }
}

}  // namespace

Value operand_gradient(Value result, size_t operand, Value gradient) {
  const Op op = result->as<Elementwise>()->op;
  const std::vector<Value>& x = result->operands;
  if (op == Select) return operand == 1 ? where(x[0], gradient, 0) : where(x[0], 0, gradient);
  if (op == Fma) return operand == 2 ? gradient : gradient * x[1 - operand];
  return x.size() == 1 ? of_unary(op, x[0], result, gradient)
                       : of_binary(op, x[0], x[1], result, gradient, operand == 0);
}

Value sign(Value x) {
  if (x->dtype == DType::Bool) return x;
  return cast(x > 0, x->dtype) - cast(x < 0, x->dtype);
}

}  // namespace braid::ir
