#pragma once

#include "ops/formulas.h"
#include "ops/table.h"

namespace braid::ops {

/// The dtypes that a pointwise op takes, after promotion.
enum class Domain : uint8_t {
  Any,
  Numbers,   ///< not bool
  Floats,    ///< the others are refused
  AsFloats,  ///< the others are computed in the default dtype
  Bits,      ///< integers and bool
  Integers,
};

/// The operands of a pointwise op, promoted and broadcast as eager's TensorIterator does it.
class Operands {
 public:
  Operands(const Call& call, Domain domain, std::vector<Tensor> tensors);
  /// Of the call's first `count` arguments, numbers included.
  Operands(const Call& call, Domain domain, int count);

  DType dtype() const { return dtype_; }

  /// In the common dtype, then widened if that is a half.
  Value operator[](int index) const;
  /// The same, except that a lone number is not rounded to a half, as in eager's mul and div.
  Value unrounded(int index) const;
  /// `x` after a round trip through the common dtype.
  Value rounded(Value x) const;

  /// A new tensor of the common dtype, or of bool if `value` is.
  Tensor result(Value value) const;

 private:
  std::vector<Tensor> tensors_;
  DType dtype_;
};

/// x's geometry once eager has converted it to `type`, which makes a dense copy.
Geometry geometry_as(const Tensor& x, DType type);

/// `value` as a new tensor, broadcast and laid out as the result of an op on `operands`.
Tensor elementwise_result(Value value, std::span<const Geometry> operands);

// Lowerings made from a formula, on the first one or two arguments.
Lowering unary(Domain domain, ir::Op op);
Lowering unary(Domain domain, std::function<Value(Value)> formula);
Lowering unary(Domain domain, std::function<Value(Value, const Call&)> formula);
Lowering binary(Domain domain, ir::Op op);
Lowering binary(Domain domain, std::function<Value(Value, Value)> formula);

/// Like `unary`, for the ops that eager writes into an `empty_like` of the argument.
Lowering preserving_strides(Lowering lowering);

}  // namespace braid::ops
