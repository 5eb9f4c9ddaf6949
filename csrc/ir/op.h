#pragma once

#include <cstdint>
#include <string_view>

namespace braid::ir {

/// The elementwise primitives. Operands and result share one dtype unless noted. Only Cast and
/// Select take float16 and bfloat16. Integers wrap, and nothing is contracted or reassociated.
enum class Op : uint8_t {
  Cast,      ///< as eager's `to`: floats round to nearest even, and truncate on the way to integers
  Quantize,  ///< float32 to the nearest uint8 or int8, halves going to even; NaN gives any byte
  Select,    ///< (bool condition, if true, if false)

  // Any dtype. On bools, Add and Max are `or`; Mul and Min are `and`.
  Add,
  Sub,
  Mul,
  Neg,
  Abs,
  Min,
  Max,  ///< a NaN in either operand wins
  Eq,
  Ne,
  Lt,
  Le,   ///< give bool; only Ne holds for a NaN
  Div,  ///< integers truncate, and a zero divisor is Fault::DivisionByZero
  Rem,  ///< with the dividend's sign, as C's % and fmod; faults as Div does
  Pow,  ///< integers: a negative exponent gives 0 unless the base is 1 or -1

  // Integers and bools.
  Not,
  And,
  Or,
  Xor,
  Shl,
  Shr,         ///< a count outside [0, bits) shifts everything out; Shr keeps the sign
  CheckIndex,  ///< (int64 index, extent): the index if in [0, extent), else 0 and Fault::BadIndex

  // Floats.
  Fma,          ///< a * b + c, rounded once where the CPU can
  CheckFinite,  ///< the operand, with Fault::NotFinite for a NaN or an infinity
  CopySign,
  Floor,
  Ceil,
  Trunc,
  Round,  ///< halves go to even
  Sqrt,
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Atan2,
  Hypot,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Erfc,
  SoftmaxExp,  ///< exp(x) for x <= 0 or NaN, which is cheaper than Exp
  Sigmoid,     ///< one exp and one division, cheaper than its formula
  NormalCdf,   ///< (1 + erf(x / sqrt(2))) / 2 to a small absolute error, which is all GELU needs
};

/// The dtypes that an op computes in.
enum class Domain : uint8_t {
  Stored,  ///< every dtype, the halves included
  Numbers,
  Integers,  ///< and bools
  Floats,
};

struct OpTraits {
  Op op;
  std::string_view name;
  Domain domain;
  int arity;
  int cost;  ///< roughly, in vector instructions
};

const OpTraits& traits(Op op);

constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }

/// What a kernel can find wrong with its data. It finishes safely and reports these bits.
enum class Fault : uint8_t { None = 0, DivisionByZero = 1, BadIndex = 2, NotFinite = 4 };

}  // namespace braid::ir
