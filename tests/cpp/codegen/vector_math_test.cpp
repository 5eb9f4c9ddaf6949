#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "codegen/primitive.h"

namespace braid::codegen {
namespace {

using ir::Op;
using Exact = long double;

constexpr int kSamplesPerRange = 10'000;

struct Function {
  Op op;
  Exact (*exact)(Exact, Exact);
  double float32_ulps;
  double float64_ulps;
};

template <Exact (*Unary)(Exact)>
Exact of_first(Exact x, Exact /*unused*/) {
  return Unary(x);
}

Exact sigmoid(Exact x) { return 1 / (1 + expl(-x)); }
Exact normal_cdf(Exact x) { return erfcl(-x / sqrtl(2)) / 2; }

/// The bounds of docs/vector-math.md.
const std::vector<Function> kFunctions = {
    {Op::Exp, of_first<expl>, 2.5, 1.5},
    {Op::Exp2, of_first<exp2l>, 1.5, 1.5},
    {Op::Expm1, of_first<expm1l>, 2, 2},
    {Op::Log, of_first<logl>, 1.5, 1.5},
    {Op::Log2, of_first<log2l>, 2, 2},
    {Op::Log10, of_first<log10l>, 2.5, 2.5},
    {Op::Log1p, of_first<log1pl>, 2, 2},
    {Op::Sin, of_first<sinl>, 2.5, 2.5},
    {Op::Cos, of_first<cosl>, 2.5, 2.5},
    {Op::Tan, of_first<tanl>, 4.5, 4.5},
    {Op::Asin, of_first<asinl>, 2.5, 2.5},
    {Op::Acos, of_first<acosl>, 1.5, 1.5},
    {Op::Atan, of_first<atanl>, 2.5, 2.5},
    {Op::Sinh, of_first<sinhl>, 3.5, 2.5},
    {Op::Cosh, of_first<coshl>, 3, 2},
    {Op::Tanh, of_first<tanhl>, 5, 5},
    {Op::Asinh, of_first<asinhl>, 2.5, 2.5},
    {Op::Acosh, of_first<acoshl>, 3, 3},
    {Op::Atanh, of_first<atanhl>, 2.5, 2.5},
    {Op::Erf, of_first<erfl>, 4, 2},
    {Op::Erfc, of_first<erfcl>, 1, 6},
    {Op::SoftmaxExp, of_first<expl>, 2.5, 1.5},
    {Op::Sigmoid, of_first<sigmoid>, 3, 3},
    {Op::NormalCdf, of_first<normal_cdf>, 4, 4},
    {Op::Sqrt, of_first<sqrtl>, 0.5, 0.5},
    {Op::Floor, of_first<floorl>, 0, 0},
    {Op::Ceil, of_first<ceill>, 0, 0},
    {Op::Trunc, of_first<truncl>, 0, 0},
    {Op::Round, of_first<rintl>, 0, 0},
    {Op::Atan2, atan2l, 2.5, 2.5},
    {Op::Hypot, hypotl, 1.5, 1.5},
    {Op::Pow, powl, 1, 1},
    {Op::Rem, fmodl, 0, 0},
};

template <typename T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <typename T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T x : {T{0}, T{0.5}, T{1}, T{1.5}, T{2}, T{3}, T{1e10}, Limits::denorm_min(),
                    Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN(),
                    std::nextafter(T{1}, T{0}), std::nextafter(T{1}, T{2})}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

/// Dense where functions bend, overflow or cross zero, and thin over every other exponent.
template <typename T>
std::vector<T> random_values(unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<T> values;
  for (int i = 0; i < kSamplesPerRange; ++i) {
    for (const double limit : {0.25, 1.0, 2.0, 6.0, 30.0, 160.0, 1100.0, 3e6}) {
      values.push_back(static_cast<T>(std::uniform_real_distribution(-limit, limit)(random)));
    }
    values.push_back(std::bit_cast<T>(static_cast<Bits<T>>(random())));
    values.push_back(static_cast<T>((random() >> (40 + i % 20)) * std::numbers::pi_v<Exact> / 2));
  }
  return values;
}

template <typename T>
double error_in_ulps(Op op, T actual, Exact exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (op == Op::SoftmaxExp && exact > 1) return 0;  // outside its domain
  if (std::isnan(rounded) && std::isnan(actual)) return 0;
  if (std::isnan(rounded) || std::isnan(actual)) return INFINITY;
  if (std::signbit(rounded) != std::signbit(actual)) return INFINITY;
  if (exact == 0 || std::isinf(rounded)) return actual == rounded ? 0 : INFINITY;
  const bool may_flush = op == Op::Sigmoid;
  if (may_flush && actual == 0 && exact < Limits::min()) return 0;
  const Exact scale = op == Op::NormalCdf ? 0.5 : std::max<Exact>(fabsl(exact), Limits::min());
  return static_cast<double>(fabsl(actual - exact) / ldexpl(Limits::epsilon(), ilogbl(scale)));
}

template <typename T>
std::vector<T> evaluate(Op op, const std::vector<T>& x, const std::vector<T>& y, unsigned lanes) {
  const std::vector types(ir::traits(op).arity, kDType<T>);
  return Primitive(op, kDType<T>, types, lanes).template run<T>(x, y);
}

template <typename T>
std::vector<T> evaluate(Op op, const std::vector<T>& x) {
  return evaluate(op, x, x, 8);
}

template <typename T>
void check_error(const Function& function, double bound) {
  auto [x, y] = all_pairs(special_values<T>());
  std::ranges::copy(random_values<T>(1), std::back_inserter(x));
  std::ranges::reverse_copy(random_values<T>(2), std::back_inserter(y));
  const std::vector<T> actual = evaluate(function.op, x, y, 8);

  std::vector<double> errors(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    errors[i] = error_in_ulps(function.op, actual[i], function.exact(x[i], y[i]));
  }
  const auto worst = std::ranges::max_element(errors) - errors.begin();
  testing::Test::RecordProperty(std::string(ir::name_of(kDType<T>)),
                                fmt::format("{:.2f}", errors[worst]));
  EXPECT_LE(errors[worst], bound) << fmt::format("{} ({}, {}) gave {}", ir::name_of(kDType<T>),
                                                 x[worst], y[worst], actual[worst]);
}

template <typename T>
void check_lane_counts(Op op) {
  const auto [x, y] = all_pairs(special_values<T>());
  const std::vector<T> expected = evaluate(op, y, x, 8);
  for (const unsigned lanes : {1, 2, 32}) {
    const std::vector<T> actual = evaluate(op, y, x, lanes);
    EXPECT_TRUE(std::ranges::equal(actual, expected, [](T a, T b) {
      return std::isnan(a) ? std::isnan(b) : std::bit_cast<Bits<T>>(a) == std::bit_cast<Bits<T>>(b);
    })) << lanes;
  }
}

class VectorMath : public testing::TestWithParam<Function> {};

TEST_P(VectorMath, StaysWithinItsStatedError) {
  check_error<float>(GetParam(), GetParam().float32_ulps);
  check_error<double>(GetParam(), GetParam().float64_ulps);
}

TEST_P(VectorMath, GivesTheSameBitsAtEveryLaneCount) {
  check_lane_counts<float>(GetParam().op);
  check_lane_counts<double>(GetParam().op);
}

INSTANTIATE_TEST_SUITE_P(, VectorMath, testing::ValuesIn(kFunctions), [](const auto& info) {
  return std::string(ir::traits(info.param.op).name);
});

template <typename T>
class ExactValues : public testing::Test {};
using Precisions = testing::Types<float, double>;
TYPED_TEST_SUITE(ExactValues, Precisions);

TYPED_TEST(ExactValues, SaturatingFunctionsReachTheirLimitsAndNeverPassThem) {
  using Values = std::vector<TypeParam>;
  const Values far_out = {-INFINITY, -1000, 0, 1000, INFINITY};
  for (const auto& [op, least] :
       {std::pair{Op::Tanh, TypeParam{-1}}, {Op::Erf, -1}, {Op::Sigmoid, 0}, {Op::NormalCdf, 0}}) {
    SCOPED_TRACE(ir::traits(op).name);
    EXPECT_EQ(evaluate(op, far_out), (Values{least, least, (least + 1) / 2, 1, 1}));
    EXPECT_TRUE(std::ranges::none_of(evaluate(op, random_values<TypeParam>(3)),
                                     [&](TypeParam y) { return y < least || y > 1; }));
  }
}

TYPED_TEST(ExactValues, WholeResultsAreWhole) {
  using Values = std::vector<TypeParam>;
  EXPECT_EQ(evaluate(Op::Exp, Values{0}), Values{1});
  EXPECT_EQ(evaluate(Op::Cos, Values{0}), Values{1});
  EXPECT_EQ(evaluate(Op::Cosh, Values{0}), Values{1});
  EXPECT_EQ(evaluate(Op::Exp2, Values{-140, 3, 127}), (Values{0x1p-140, 8, 0x1p127}));
  EXPECT_EQ(evaluate(Op::Log2, Values{0x1p-140, 8, 0x1p127}), (Values{-140, 3, 127}));
  EXPECT_EQ(evaluate(Op::Log10, Values{10, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10}),
            (Values{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}));
  EXPECT_EQ(evaluate(Op::Pow, Values{10, -3, 81}, Values{5, 7, 0.25}, 8), (Values{1e5, -2187, 3}));
  EXPECT_EQ(evaluate(Op::Hypot, Values{3, 5}, Values{4, -12}, 8), (Values{5, 13}));
}

}  // namespace
}  // namespace braid::codegen
