#include <bit>
#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "codegen/primitive.h"

namespace braid::codegen {
namespace {

using ir::DType;
using ir::Op;
using testing::ElementsAre;
using testing::IsNan;
using Bytes = std::vector<uint8_t>;
using Floats = std::vector<float>;
using Halves = std::vector<uint16_t>;

/// The meaning of each primitive, in integers too wide to overflow.
__int128 exact(Op op, __int128 a, __int128 b, int bits) {
  const bool shifts_out = b < 0 || b >= bits;
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Neg: return -a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    case Op::Le: return a <= b;
    case Op::Div: return a / b;
    case Op::Rem: return a % b;
    case Op::Not: return ~a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Shl: return shifts_out ? 0 : a << b;
    case Op::Shr: return a >> (shifts_out ? bits : b);
    default: break;
  }
  if (b < 0) return a == 1 || a == -1 ? exact(op, a, -b, bits) : 0;
  if (b == 0) return 1;
  const auto root = static_cast<uint64_t>(exact(op, a, b / 2, bits));
  return root * root * static_cast<uint64_t>(b % 2 == 1 ? a : 1);
}

template <typename T>
class Integers : public testing::Test {};
using IntegerTypes = testing::Types<uint8_t, int8_t, int16_t, int32_t, int64_t>;
TYPED_TEST_SUITE(Integers, IntegerTypes);

TYPED_TEST(Integers, ArithmeticWrapsAndNeverTraps) {
  using T = TypeParam;
  constexpr T kLeast = std::numeric_limits<T>::min();
  constexpr T kMost = std::numeric_limits<T>::max();
  const auto [a, b] = all_pairs<T>({0,     1,     2,      3,          7,     8,         15,
                                    16,    31,    32,     63,         64,    100,       T(-1),
                                    T(-2), T(-7), kLeast, kLeast + 1, kMost, kMost - 1, kMost / 3});
  for (auto op = Op::Add; op <= Op::Shr; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    for (const unsigned lanes : {1, 16}) {
      const std::vector types(ir::traits(op).arity, kDType<T>);
      Primitive primitive(op, ir::is_comparison(op) ? DType::Bool : kDType<T>, types, lanes);
      const Bytes truths = ir::is_comparison(op) ? primitive.run<uint8_t>(a, b) : Bytes();
      const auto actual =
          truths.empty() ? primitive.run<T>(a, b) : std::vector<T>(truths.begin(), truths.end());
      for (size_t i = 0; i < a.size(); ++i) {
        const bool faults = (op == Op::Div || op == Op::Rem) && b[i] == 0;
        ASSERT_EQ(static_cast<ir::Fault>(primitive.faults()[i]),
                  faults ? ir::Fault::DivisionByZero : ir::Fault::None);
        if (faults) continue;
        ASSERT_EQ(actual[i], static_cast<T>(exact(op, a[i], b[i], sizeof(T) * 8)))
            << ir::traits(op).name << " " << +a[i] << " " << +b[i];
      }
    }
  }
}

TEST(Elementwise, BoolArithmeticIsLogic) {
  const auto table = [](Op op) {
    return Primitive(op, DType::Bool, {DType::Bool, DType::Bool})
        .run<uint8_t>(Bytes{0, 0, 1, 1}, Bytes{0, 1, 0, 1});
  };
  for (const Op op : {Op::Add, Op::Max, Op::Or}) EXPECT_THAT(table(op), ElementsAre(0, 1, 1, 1));
  for (const Op op : {Op::Mul, Op::Min, Op::And}) EXPECT_THAT(table(op), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(table(Op::Lt), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(table(Op::Le), ElementsAre(1, 1, 0, 1));
}

TEST(Elementwise, MinAndMaxKeepNanFromEitherSide) {
  const auto results = [](Op op) {
    return Primitive(op, DType::Float32, {DType::Float32, DType::Float32})
        .run<float>(Floats{NAN, 1, 1, 3}, Floats{1, NAN, 2, -INFINITY});
  };
  EXPECT_THAT(results(Op::Min), ElementsAre(IsNan(), IsNan(), 1, -INFINITY));
  EXPECT_THAT(results(Op::Max), ElementsAre(IsNan(), IsNan(), 2, 3));
}

TEST(Elementwise, BadIndexBecomesZeroAndIsReported) {
  Primitive check(Op::CheckIndex, DType::Int64, {DType::Int64, DType::Int64});
  EXPECT_THAT(check.run<int64_t>(std::vector<int64_t>{4, 5, -1}, std::vector<int64_t>(3, 5)),
              ElementsAre(4, 0, 0));
  constexpr auto kBad = static_cast<uint8_t>(ir::Fault::BadIndex);
  EXPECT_THAT(check.faults(), ElementsAre(0, kBad, kBad));
}

template <typename To, typename From>
std::vector<To> cast(const std::vector<From>& x, DType from = kDType<From>, DType to = kDType<To>) {
  return Primitive(Op::Cast, to, {from}).run<To>(x);
}

TEST(Cast, FloatsOutOfRangeGiveWhatX86Gives) {
  const Floats x = {-1.9F, 300.5F, 3e9F, NAN, -INFINITY};
  EXPECT_THAT(cast<uint8_t>(x), ElementsAre(255, 44, 0, 0, 0));
  EXPECT_THAT(cast<int16_t>(x), ElementsAre(-1, 300, 0, 0, 0));
  EXPECT_THAT(cast<int32_t>(x), ElementsAre(-1, 300, INT32_MIN, INT32_MIN, INT32_MIN));
  EXPECT_THAT(cast<int64_t>(x), ElementsAre(-1, 300, 3'000'000'000, INT64_MIN, INT64_MIN));
  EXPECT_THAT(cast<uint8_t>(x, DType::Float32, DType::Bool), ElementsAre(1, 1, 1, 1, 1));
}

TEST(Cast, OnlySignedIntegersExtendTheirSign) {
  EXPECT_THAT(cast<float>(Bytes{200}), ElementsAre(200));
  EXPECT_THAT(cast<int64_t>(Bytes{200}), ElementsAre(200));
  EXPECT_THAT(cast<int64_t>(std::vector<int8_t>{-56}), ElementsAre(-56));
  EXPECT_THAT(cast<double>(Bytes{0, 1}, DType::Bool), ElementsAre(0, 1));
}

struct HalfFormat {
  DType dtype;
  int mantissa_bits;
  int bias;
};

TEST(Cast, EveryHalfWidensExactlyAndTiesRoundToEven) {
  for (const auto [dtype, mantissa_bits, bias] :
       {HalfFormat{DType::Float16, 10, 15}, HalfFormat{DType::BFloat16, 7, 127}}) {
    const auto value_of = [&](int bits) {
      const int exponent = std::max(bits >> mantissa_bits, 1);
      return std::ldexp(bits - ((exponent - 1) << mantissa_bits), exponent - bias - mantissa_bits);
    };
    const int infinity = (2 * bias + 1) << mantissa_bits;
    Halves halves, rounded;
    Floats widened, near_ties;
    for (int bits = 0; bits < infinity; ++bits) {
      const int sign = bits % 3 == 0 ? 0x8000 : 0;
      const double unit = sign != 0 ? -1 : 1;
      halves.push_back(sign | bits);
      widened.push_back(static_cast<float>(unit * value_of(bits)));
      const auto tie = static_cast<float>(unit * (value_of(bits) + value_of(bits + 1)) / 2);
      near_ties.insert(near_ties.end(),
                       {std::nextafter(tie, 0.F), tie, std::nextafter(tie, 2 * tie)});
      for (const int up : {0, bits % 2, 1}) rounded.push_back(sign | (bits + up));
    }
    EXPECT_EQ(cast<float>(halves, dtype), widened);
    EXPECT_EQ(cast<uint16_t>(near_ties, DType::Float32, dtype), rounded);

    const Floats specials = {NAN, std::bit_cast<float>(~0U), -INFINITY, 3.4e38F};
    EXPECT_THAT(cast<float>(cast<uint16_t>(specials, DType::Float32, dtype), dtype),
                ElementsAre(IsNan(), IsNan(), -INFINITY, INFINITY));
  }
}

TEST(Cast, HalvesNeedNoHelperFunctionAtAnyLaneCount) {
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    for (unsigned lanes = 1; lanes <= 64; lanes *= 2) {
      const auto narrow =
          Primitive(Op::Cast, half, {DType::Float64}, lanes).run<uint16_t>(std::vector{-2.5});
      EXPECT_THAT(Primitive(Op::Cast, DType::Float64, {half}, lanes).run<double>(narrow),
                  ElementsAre(-2.5));
    }
  }
}

}  // namespace
}  // namespace braid::codegen
