#include <functional>
#include <random>

#include <gtest/gtest.h>

#include "ir/sizes/binding.h"
#include "support/error.h"

namespace braid::ir {
namespace {

using Values = std::vector<int64_t>;

bool serves(const Symbols& symbols, const Values& values) { return Binding(symbols).bind(values); }

TEST(Sizes, EqualPolynomialsHaveOneSpelling) {
  Symbols symbols;
  const Size n = symbols.declare(100, "n");
  const Size m = symbols.declare(50, "m");
  EXPECT_TRUE(same(2 * (n + 1) - n, n + 2));
  EXPECT_TRUE(same((n + m) * (n - m), n * n - m * m));
  EXPECT_TRUE(same(n * m * 6 / (2 * m), 3 * n));
  EXPECT_TRUE(same((n - 1) / 2 + 1, (n + 1) / 2));
  EXPECT_TRUE(same(n / 2 / 2, n / 4));
  EXPECT_EQ(to_string(64 * n * m - m + 3), "64*n*m - m + 3");
  EXPECT_EQ(symbols.guards().size(), 2);
}

TEST(Sizes, ASymbolStaysInItsClass) {
  Symbols symbols;
  EXPECT_EQ(symbols.declare(100, "n").typical(), 64);
  EXPECT_TRUE(serves(symbols, {32}));
  EXPECT_TRUE(serves(symbols, {127}));
  EXPECT_FALSE(serves(symbols, {31}));
  EXPECT_FALSE(serves(symbols, {128}));
}

TEST(Sizes, AnEqualityReplacesASymbol) {
  Symbols symbols;
  const Size n = symbols.declare(100, "n");
  const Size m = symbols.declare(101, "m");
  EXPECT_TRUE(guard(m == n + 1));
  EXPECT_TRUE(symbols.found_equalities());
  EXPECT_TRUE(same(symbols.simplified(m), symbols.simplified(n) + 1));
  EXPECT_TRUE(serves(symbols, {40, 41}));
  EXPECT_FALSE(serves(symbols, {40, 40}));
}

TEST(Sizes, ALuckySizeIsNotAssumed) {
  Symbols symbols;
  const Size n = symbols.declare(120, "n");
  EXPECT_FALSE(can_assume(n > 100));
  EXPECT_FALSE(surely(n > 100));
  EXPECT_TRUE(serves(symbols, {50}));
}

TEST(Sizes, OverflowAtAnySizeOfTheClassIsUnsupported) {
  Symbols symbols;
  const Size n = symbols.declare(int64_t{1} << 31, "n");
  EXPECT_THROW(n * n, Unsupported);
}

/// A formula in three numbers, for both plain integers and sizes.
template <typename Number>
Number random_formula(std::mt19937& random, const std::vector<Number>& symbols, int depth) {
  if (depth == 0) return random() % 3 == 0 ? Number(random() % 9) : symbols[random() % 3];
  const Number a = random_formula(random, symbols, depth - 1);
  const Number b = random_formula(random, symbols, static_cast<int>(random() % depth));
  const Number divisor = random() % 3 == 0 ? symbols[random() % 3] : Number(1 + random() % 8);
  const auto quotient = [&] {
    if constexpr (std::is_integral_v<Number>) {
      return floor_quotient(a, divisor);
    } else {
      return a / divisor;
    }
  };
  switch (random() % 5) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return quotient();
    default: return a - quotient() * divisor;
  }
}

template <typename Number>
auto random_comparison(std::mt19937& random, const Number& a, const Number& b) {
  switch (random() % 4) {
    case 0: return a == b;
    case 1: return a != b;
    case 2: return a < b;
    default: return a <= b;
  }
}

TEST(Sizes, EveryCallThatMeetsTheGuardsGetsTheSameAnswers) {
  std::mt19937 draw(1);
  const auto random_values = [&] {
    return Values{2 + static_cast<int64_t>(draw() % 6), 8 + static_cast<int64_t>(draw() % 24),
                  8 + static_cast<int64_t>(draw() % 24)};
  };
  int served = 0;
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    SCOPED_TRACE(seed);
    Symbols symbols;
    std::vector<Size> free;
    for (const int64_t value : random_values()) free.push_back(symbols.declare(value, "n"));
    std::mt19937 random(seed);
    std::vector<Size> sizes;
    std::vector<bool> answers;
    for (int i = 0; i < 3; ++i) {
      sizes.push_back(random_formula(random, free, 3));
      const Size other = random_formula(random, free, 1);
      answers.push_back(guard(random_comparison(random, sizes.back(), other)));
    }
    for (Size& size : sizes) size = symbols.simplified(size);

    Binding binding(symbols);
    for (int call = 0; call < 20; ++call) {
      const Values values = random_values();
      if (!binding.bind(values)) continue;
      ++served;
      random.seed(seed);
      for (int i = 0; i < 3; ++i) {
        const int64_t expected = random_formula(random, values, 3);
        const int64_t other = random_formula(random, values, 1);
        ASSERT_EQ(binding[sizes[i]], expected) << to_string(sizes[i]);
        ASSERT_TRUE(sizes[i].range().contains(expected)) << to_string(sizes[i]);
        ASSERT_EQ(random_comparison(random, expected, other), answers[i]);
      }
    }
  }
  EXPECT_GT(served, 10'000);
}

}  // namespace
}  // namespace braid::ir
