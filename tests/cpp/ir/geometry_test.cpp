#include "ir/geometry.h"

#include <algorithm>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "ir/sizes/symbols.h"
#include "support/error.h"

namespace braid::ir {
namespace {

std::vector<int64_t> positions(const Geometry& window) {
  std::vector<int64_t> all{window.offset.fixed()};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    std::vector<int64_t> next;
    for (const int64_t start : all) {
      for (int64_t i = 0; i < window.sizes[axis].fixed(); ++i)
        next.push_back(start + i * window.strides[axis].fixed());
    }
    all = std::move(next);
  }
  return all;
}

/// Any window on `length` elements, with negative and zero strides too.
Geometry random_window(std::mt19937& random, int64_t length) {
  const auto draw = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  while (true) {
    Geometry window{{}, {}, draw(0, length - 1)};
    for (int64_t rank = draw(0, 3); rank > 0; --rank) {
      window.sizes.emplace_back(draw(1, 6));
      window.strides.emplace_back(draw(-4, 12));
    }
    if (guard(window.first() >= 0) && guard(window.last() < length)) return window;
  }
}

TEST(Geometry, CompositionNamesTheSameElements) {
  std::mt19937 random(1);
  int composed = 0;
  for (int i = 0; i < 20'000; ++i) {
    const Geometry inner = random_window(random, 100);
    Geometry outer = random_window(random, inner.numel().fixed());
    while (const auto split = split_to_compose(outer, inner)) outer = split_axis(outer, *split);
    const auto both = compose(outer, inner);
    if (!both) continue;
    std::vector<int64_t> expected = positions(outer);
    const std::vector<int64_t> table = positions(inner);
    for (int64_t& position : expected) position = table[position];
    ASSERT_EQ(positions(*both), expected);
    ++composed;
  }
  EXPECT_GT(composed, 15'000);
}

TEST(Geometry, AFlatWalkOfATransposeNeedsOneSplit) {
  const Geometry transposed = Geometry::contiguous({4, 6}).permuted({1, 0});
  const Geometry flat = Geometry::contiguous({24});
  EXPECT_FALSE(compose(flat, transposed));
  const Split split = split_to_compose(flat, transposed).value_or(Split{0, 1});
  EXPECT_TRUE(same(compose(split_axis(flat, split), transposed).value_or(flat), transposed));
}

TEST(Geometry, OverlapIsNeverMissed) {
  std::mt19937 random(2);
  for (int i = 0; i < 20'000; ++i) {
    const Geometry a = random_window(random, 60);
    const Geometry b = random_window(random, 60);
    const std::vector<int64_t> of_a = positions(a);
    const std::set<int64_t> distinct(of_a.begin(), of_a.end());
    ASSERT_TRUE(a.may_self_overlap() || distinct.size() == of_a.size());
    ASSERT_TRUE(may_overlap(a, b) || std::ranges::none_of(positions(b), [&](int64_t p) {
                  return distinct.contains(p);
                }));
  }
}

TEST(Geometry, ColumnsOfAMatrixDoNotOverlap) {
  const Geometry matrix = Geometry::contiguous({5, 8});
  EXPECT_FALSE(may_overlap(matrix.sliced(1, 0, 4), matrix.sliced(1, 4, 4)));
  EXPECT_TRUE(may_overlap(matrix.sliced(1, 0, 5), matrix.sliced(1, 4, 4)));
}

TEST(Geometry, SplittingHeadsNeedsNoGuardOnTheLength) {
  Symbols symbols;
  const Size length = symbols.declare(100, "n");
  const Geometry heads = Geometry::contiguous({length, 12, 64}).permuted({1, 0, 2});
  const Geometry queries = Geometry::contiguous({length, 3 * 768}).sliced(1, 0, 768);
  const Geometry expected{{12, length, 64}, {64, 3 * 768, 1}};
  EXPECT_TRUE(same(compose(heads, queries).value_or(heads), expected));
  EXPECT_EQ(symbols.guards().size(), 1);
}

TEST(Geometry, BadShapesAreUnsupported) {
  EXPECT_TRUE(same(broadcast_shapes({3, 1}, {0}), Shape{3, 0}));
  EXPECT_THROW(broadcast_shapes({3}, {4}), Unsupported);
  EXPECT_THROW(numel(Shape{int64_t{1} << 40, int64_t{1} << 40}), Unsupported);
}

}  // namespace
}  // namespace braid::ir
