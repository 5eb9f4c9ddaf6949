#pragma once

#include <concepts>
#include <initializer_list>
#include <limits>
#include <optional>

#include <llvm/IR/IRBuilder.h>

namespace braid::codegen::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A vector of floats, signed integers or bools. Its operators emit instructions, so that code
/// which generates a formula reads as the formula.
class Pack {
 public:
  Pack(llvm::IRBuilder<>& builder, llvm::Value* value) : builder_(&builder), value_(value) {}

  llvm::IRBuilder<>& builder() const { return *builder_; }
  llvm::Value* value() const { return value_; }
  llvm::Type* type() const { return value_->getType(); }
  unsigned lanes() const { return llvm::cast<llvm::FixedVectorType>(type())->getNumElements(); }
  int width() const { return static_cast<int>(type()->getScalarSizeInBits()); }
  bool is_float() const { return type()->isFPOrFPVectorTy(); }

  /// For floats and for their bits: picks what suits the precision.
  template <typename T>
  T by_width(T for_32_bits, T for_64_bits) const {
    return width() == 32 ? for_32_bits : for_64_bits;
  }
  int mantissa_bits() const { return by_width(23, 52); }
  int exponent_bias() const { return by_width(127, 1023); }

  /// Another value from the same builder.
  Pack with(llvm::Value* value) const { return {*builder_, value}; }

 private:
  llvm::IRBuilder<>* builder_;
  llvm::Value* value_;
};

/// A pack, or a plain number that takes the type of the pack beside it.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Pack pack) : pack_(pack) {}
  Term(std::integral auto number) : integer_(number), real_(static_cast<double>(number)) {}
  Term(double number) : real_(number) {}
  // NOLINTEND(google-explicit-constructor)

  Pack beside(const Term& other) const;

 private:
  std::optional<Pack> pack_;
  int64_t integer_ = 0;
  double real_ = 0;
};

inline Pack constant_like(Pack x, Term number) { return number.beside(x); }

Pack operator-(Pack x);
Pack operator~(Pack x);
Pack operator+(Term a, Term b);
Pack operator-(Term a, Term b);
Pack operator*(Term a, Term b);
Pack operator/(Term a, Term b);  ///< floats only
Pack operator&(Term a, Term b);
Pack operator|(Term a, Term b);
Pack operator^(Term a, Term b);
Pack operator<<(Term a, Term b);
Pack operator>>(Term a, Term b);  ///< keeps the sign
Pack shift_in_zeros(Term a, Term b);

// Only != holds for a NaN.
Pack operator<(Term a, Term b);
Pack operator<=(Term a, Term b);
Pack operator>(Term a, Term b);
Pack operator>=(Term a, Term b);
Pack operator==(Term a, Term b);
Pack operator!=(Term a, Term b);
Pack unsigned_less(Term a, Term b);
Pack is_nan(Pack x);
/// Of a float: true for -0 too.
Pack sign_bit(Pack x);

Pack select(Pack condition, Term if_true, Term if_false);
/// One instruction each. If either operand is NaN they give `x`.
Pack at_least(Pack x, Term low);
Pack at_most(Pack x, Term high);
Pack clamp(Pack x, Term low, Term high);

/// Rounds once where the CPU can, and twice elsewhere.
Pack fma(Term a, Term b, Term c);
Pack abs(Pack x);
Pack copysign(Term magnitude, Pack sign);
/// Negates `x` where the sign bit of `sign` is set.
Pack times_sign(Pack x, Pack sign);
Pack sqrt(Pack x);
Pack floor(Pack x);
Pack ceil(Pack x);
Pack trunc(Pack x);
Pack round(Pack x);  ///< halves go to even

// Reinterpretations.
Pack bits(Pack x);
Pack from_bits(Pack x);

// Conversions, to lanes of the given number of bits. A float out of range gives a poison integer.
Pack to_float(Pack x, int width);
Pack to_integer(Pack x, int width);
Pack zero_extend(Pack x, int width);

/// Coefficients for each precision, lowest power first.
struct Polynomial {
  std::initializer_list<double> float32;
  std::initializer_list<double> float64;

  Pack operator()(Pack x) const;
};

}  // namespace braid::codegen::math
