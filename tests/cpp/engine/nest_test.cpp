#include "engine/harness.h"

// Large nests, which get the schedules that the random programs are mostly too small for.

namespace braid::testing {
namespace {

using ir::Op;
using ir::Value;

TEST(LargeNests, TransposeInBlocksWithRaggedEdges) {
  for (const auto& [rows, columns] : {std::pair(128, 128), {131, 77}, {9, 1003}, {1003, 13}}) {
    Harness h;
    const Value x = ir::transpose(h.input({2, rows, columns}), 1, 2);
    h.graph().add_output(x + h.input({columns, rows}));
    h.graph().add_output(
        ir::cast(ir::copy(ir::transpose(h.input({rows, columns}) < 1, 0, 1)), ir::DType::Float32));
    EXPECT_TRUE(h.matches_reference()) << rows << "x" << columns;
  }
}

TEST(LargeNests, ShuffleTinyInnerAxes) {
  for (const int64_t channels : {2, 3, 4, 5}) {
    Harness h;
    h.graph().add_output(ir::transpose(h.input({5003, channels}), 0, 1));
    h.graph().add_output(ir::transpose(h.input({channels, 5003}), 0, 1) * h.input({channels}));
    h.graph().add_output(ir::slice(h.input({9001 * channels + 1}), 0, 0, 9002, channels));
    EXPECT_TRUE(h.matches_reference()) << channels;
  }
}

TEST(LargeNests, SplitLongReductions) {
  Harness h;
  h.graph().add_output(ir::reduce(Op::Add, h.input({100'003}), {0}));
  h.graph().add_output(ir::reduce(Op::Add, h.input({(5 << 13) + 1}), {0}));  // one past the blocks
  h.graph().add_output(ir::reduce(Op::Add, h.input({1001, 259}), {0}));
  h.graph().add_output(ir::reduce(Op::Max, h.input({30'011, 3}) * h.input({30'011, 1}), {0}));
  h.graph().add_output(ir::reduce(Op::Add, h.input({70, 3, 1025}), {0, 2}));
  EXPECT_TRUE(h.matches_reference(3));
}

TEST(LargeNests, RepackAStridedOperandThatIsReused) {
  Harness h;
  const Value points = h.input({301, 3});
  const Value offsets = ir::unsqueeze(points, 1) - points;
  h.graph().add_output(ir::reduce(Op::Add, offsets * offsets, {2}));
  EXPECT_TRUE(h.matches_reference());
}

TEST(LargeNests, ServeEverySizeOfAClass) {
  Harness h;
  const Value x = h.input({h.symbol(200), h.symbol(300)});
  h.graph().add_output(ir::transpose(x, 0, 1) + 1);
  h.graph().add_output(x - ir::reduce(Op::Max, x, {1}));
  h.graph().add_output(ir::reduce(Op::Add, x, {0}));
  h.graph().add_output(ir::reduce(Op::Add, x, {0, 1}) + ir::number_like(x, x->numel()));
  ASSERT_TRUE(h.matches_reference());
  for (const int64_t rows : {128, 257, 511}) {
    for (const int64_t columns : {128, 129, 511}) EXPECT_TRUE(h.matches_at({rows, columns}));
  }
  EXPECT_FALSE(h.serves({127, 300}));
}

}  // namespace
}  // namespace braid::testing
