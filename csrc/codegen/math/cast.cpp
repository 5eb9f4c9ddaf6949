#include "codegen/math/cast.h"

#include <cmath>

#include "codegen/instruction_set.h"

namespace braid::codegen::math {
namespace {

using ir::DType;

/// Float32 has 13 more mantissa bits than float16, and an exponent bias that is 112 greater.
constexpr int kExtraBits = 13;
constexpr int kExtraBias = 112 << 23;

/// Shifts bits out, rounding to the nearest and to even.
Pack round_off(Pack word, int count) {
  const Pack is_odd = shift_in_zeros(word, count) & 1;
  return shift_in_zeros(word + ((1 << (count - 1)) - 1) + is_odd, count);
}

Pack from_bfloat16(Pack x) { return from_bits(zero_extend(x, 32) << 16); }

Pack to_bfloat16(Pack x) {
  return to_integer(select(is_nan(x), 0x7fc0, round_off(bits(x), 16)), 16);
}

Pack from_float16_by_instruction(Pack x) {
  if (x.lanes() > 1) return to_float(from_bits(x), 32);
  // On Arm, LLVM 19 crashes when it widens a vector of one half.
  llvm::IRBuilder<>& b = x.builder();
  llvm::Value* half =
      b.CreateBitCast(b.CreateExtractElement(x.value(), uint64_t{0}), b.getHalfTy());
  return x.with(b.CreateBitCast(b.CreateFPExt(half, b.getFloatTy()),
                                llvm::FixedVectorType::get(b.getFloatTy(), 1)));
}

Pack from_float16(Pack x) {
  if (instruction_set().converts_float16) return from_float16_by_instruction(x);
  const Pack word = to_integer(x, 32);
  const Pack magnitude = word & 0x7fff;
  const Pack normal = (magnitude << kExtraBits) + kExtraBias;
  const Pack large = from_bits(select(magnitude >= 0x7c00, normal + kExtraBias, normal));
  const Pack denormal = to_float(magnitude, 32) * 0x1p-24;
  return copysign(select(magnitude < 0x400, denormal, large), from_bits(word));
}

Pack to_float16(Pack x) {
  if (instruction_set().converts_float16) return bits(to_float(x, 16));
  const Pack a = at_most(abs(x), 0x1p16);  // which becomes infinity
  const Pack normal = round_off(bits(a) - kExtraBias, kExtraBits);
  // The last place of 0.5 is that of a float16 denormal, so the addition does the rounding.
  const Pack denormal = bits(a + 0.5) - bits(constant_like(a, 0.5));
  const Pack magnitude = select(is_nan(x), 0x7e00, select(a < 0x1p-14, denormal, normal));
  return to_integer(magnitude | (shift_in_zeros(bits(x), 16) & 0x8000), 16);
}

/// x86 converts to 32 or 64 bits, gives the least integer for what does not fit, and narrows by
/// dropping bits. Eager takes uint8 through int64, which only a float64 can tell from int32.
Pack truncate(Pack x, DType to) {
  const int width = to == DType::Int64 || (to == DType::UInt8 && x.width() == 64) ? 64 : 32;
  const int64_t least = width == 64 ? INT64_MIN : INT32_MIN;
  return select(abs(x) < std::ldexp(1, width - 1), to_integer(x, width), least);
}

}  // namespace

Pack cast(Pack x, DType from, DType to) {
  if (from == to) return x;
  if (from == DType::Float16) return cast(from_float16(x), DType::Float32, to);
  if (from == DType::BFloat16) return cast(from_bfloat16(x), DType::Float32, to);
  if (to == DType::Float16) return to_float16(cast(x, from, DType::Float32));
  if (to == DType::BFloat16) return to_bfloat16(cast(x, from, DType::Float32));
  if (to == DType::Bool) return x != 0;

  const int width = static_cast<int>(ir::size_of(to)) * 8;
  if (from == DType::Bool || from == DType::UInt8)
    x = zero_extend(x, ir::is_float(to) ? 32 : width);
  if (ir::is_float(to)) return to_float(x, width);
  return to_integer(ir::is_float(from) ? truncate(x, to) : x, width);
}

}  // namespace braid::codegen::math
