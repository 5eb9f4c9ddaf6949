#include "support/fingerprint.h"

#include <numeric>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace braid {
namespace {

template <typename... Parts>
Fingerprint of(const Parts&... parts) {
  return Fingerprint().add(parts...);
}

struct Inner {
  std::vector<int64_t> sizes;
  bool flag = false;
};

struct Outer {
  int8_t small = 0;
  Inner inner;
  std::variant<int64_t, double> number;
  const void* address = nullptr;
  std::string text;
  float real = 0;
};

TEST(Fingerprint, EveryFieldOfAStructChangesIt) {
  std::vector<Outer> all(8);
  all[1].small = 1;
  all[2].inner.sizes = {0};
  all[3].inner.flag = true;
  all[4].number = 0.0;
  all[5].address = &all;
  all[6].text = "a";
  all[7].real = 0.25;
  std::set<Fingerprint> keys;
  for (const Outer& one : all) keys.insert(of(one));
  EXPECT_EQ(keys.size(), all.size());
  EXPECT_EQ(of(all[6]), of(Outer{.text = "a"}));
}

TEST(Fingerprint, FloatsCountByTheirBits) {
  EXPECT_NE(of(0.0), of(-0.0));
  EXPECT_NE(of(0.25F), of(0.5F));
}

TEST(Fingerprint, OrderAndTheEndsOfRangesCount) {
  using List = std::vector<int>;
  EXPECT_NE(of(1, 2), of(2, 1));
  EXPECT_NE(of(0), of(0, 0));
  EXPECT_NE(of(List{1, 2}, List{3}), of(List{1}, List{2, 3}));
  EXPECT_NE(of(1).add(3), of(2).add(3));
  EXPECT_NE(of(of(1)), of(of(2)));
}

TEST(Fingerprint, EveryElementOfALongRangeChangesIt) {
  std::vector<int64_t> numbers(100);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::set<Fingerprint> keys{of(numbers)};
  for (int64_t& number : numbers) {
    ++number;
    keys.insert(of(numbers));
    --number;
  }
  EXPECT_EQ(keys.size(), numbers.size() + 1);
}

}  // namespace
}  // namespace braid
