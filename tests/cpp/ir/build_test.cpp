#include <gmock/gmock.h>

#include "ir/formula.h"
#include "ir/print.h"

namespace braid::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Build : public testing::Test {
 protected:
  Value tensor(const Shape& shape, DType dtype = DType::Float32) {
    return reshape(input(graph, slots_++, dtype, numel(shape)), shape);
  }

  Graph graph;

 private:
  int64_t slots_ = 0;
};

TEST_F(Build, PrintsWhatTheOutputsNeed) {
  const Value x = tensor({2, 4});
  exp(x);
  graph.add_output(reduce(Op::Add, x * 0.5, {1}));
  EXPECT_EQ(print(graph),
            "%0: f32[8] = input() slot=0\n"
            "%1: f32[2, 4] = view(%0) strides=[4, 1] offset=0\n"
            "%4: f32[2, 4] = literal() 0.5\n"
            "%5: f32[2, 4] = mul(%1, %4)\n"
            "%6: f32[2, 1] = reduce(%5) add axes=[1]\n"
            "return %6\n");
}

TEST_F(Build, EqualNodesAreOneAndKeepBothOrigins) {
  const Value x = tensor({3});
  graph.set_origins({4});
  const Value first = x + 1;
  graph.set_origins({2});
  EXPECT_EQ(x + 1, first);
  EXPECT_EQ(first->origins, (Origins{2, 4}));
  EXPECT_NE(x + 0.0, x + -0.0);
  EXPECT_NE(owned_copy(x), owned_copy(x));
}

TEST_F(Build, ViewsCancel) {
  const Value y = exp(tensor({2, 3, 4}));
  EXPECT_EQ(permute(permute(y, {2, 0, 1}), {1, 2, 0}), y);
  EXPECT_EQ(flip(flip(y, 1), 1), y);
  EXPECT_EQ(slice(concat({y, -y}, 1), 1, 3, 3), -y);
}

TEST_F(Build, AReadSeesTheValueJustWritten) {
  const Value memory = input(graph, 9, DType::Float32, 12);
  const Geometry column = Geometry::contiguous({4, 3}).selected(1, 2);
  const Value value = exp(tensor({4}));
  EXPECT_EQ(view(update(memory, column, value), column), value);
}

TEST_F(Build, BroadcastWorkIsDoneOnce) {
  const Value result = exp(expand(tensor({1, 5}), {7, 5}));
  ASSERT_TRUE(result->is<View>());
  EXPECT_TRUE(same(result->operands[0]->shape, Shape{1, 5}));
}

TEST_F(Build, RoundingToHalfIsKept) {
  const Value x = tensor({3});
  const Value half = cast(x, DType::Float16);
  EXPECT_NE(cast(half, DType::Float32), x);
  EXPECT_EQ(cast(cast(half, DType::Float32), DType::Float16), half);
}

TEST_F(Build, AFoldOverNothingIsItsIdentity) {
  EXPECT_EQ(as_literal(reduce(Op::Mul, tensor({0, 3}), {0})), Scalar(1.0));
}

TEST_F(Build, TheVerifierShowsTheNode) {
  const Value x = tensor({3});
  EXPECT_THAT([&] { x + tensor({3}, DType::Int32); },
              ThrowsMessage<std::logic_error>(HasSubstr("dtypes differ in %")));
  EXPECT_THAT([&] { slice(x, 0, 2, 2); },
              ThrowsMessage<std::logic_error>(HasSubstr("out of bounds")));
  EXPECT_THAT([&] { update(x + 1, {{1}, {1}}, slice(x, 0, 0, 1)); },
              ThrowsMessage<std::logic_error>(HasSubstr("may not be written")));
}

}  // namespace
}  // namespace braid::ir
