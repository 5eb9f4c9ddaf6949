#include <gmock/gmock.h>

#include "ir/build.h"
#include "ir/build_loop.h"
#include "ir/sizes/binding.h"

// Each test plants a fault that the constructors would never make.

namespace braid::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Verify : public testing::Test {
 protected:
  Value tensor(const Shape& shape, DType dtype = DType::Float32) {
    return reshape(input(graph, slots_++, dtype, numel(shape)), shape);
  }

  void expect_refused(const Kind& kind, const Shape& shape, const std::vector<Value>& operands,
                      const char* problem, DType dtype = DType::Float32) {
    EXPECT_THAT([&] { graph.add(kind, dtype, shape, operands); },
                ThrowsMessage<std::logic_error>(HasSubstr(problem)));
  }

  Symbols symbols;
  Graph graph;

 private:
  int64_t slots_ = 0;
};

TEST_F(Verify, Leaves) {
  expect_refused(Input{0}, {2, 3}, {}, "not flat memory");
  expect_refused(Weight{nullptr}, {symbols.declare(5, "n")}, {}, "not flat memory");
  expect_refused(Literal{1.0}, {}, {}, "half-precision", DType::Float16);
  expect_refused(Number{3}, {2}, {}, "not one int64", DType::Int64);
  expect_refused(Iota{}, {4}, {}, "not int64");
}

TEST_F(Verify, ElementwiseWork) {
  const Value x = tensor({3});
  expect_refused(Elementwise{Op::Add}, {3}, {x}, "number of operands");
  expect_refused(Elementwise{Op::Add}, {3}, {x, tensor({4})}, "shapes differ");
  expect_refused(Elementwise{Op::Lt}, {3}, {x, x}, "dtypes differ");
  expect_refused(Elementwise{Op::Xor}, {3}, {x, x}, "needs integers");
  expect_refused(Elementwise{Op::Exp}, {3}, {tensor({3}, DType::Int32)}, "needs floats",
                 DType::Int32);
}

TEST_F(Verify, FoldsAndCopies) {
  const Value x = tensor({2, 3});
  expect_refused(Reduce{Op::Add, {1}}, {1, 3}, {x}, "shapes differ");
  expect_refused(Reduce{Op::Sub, {1}}, {2, 1}, {x}, "not a fold");
  expect_refused(Scan{Op::Add, 2}, {2, 3}, {x}, "no such axis");
  expect_refused(Copy{}, {3, 3}, {x}, "shapes differ");
  expect_refused(Concat{0}, {3, 3}, {x, x}, "do not fill");
  expect_refused(Concat{0}, {4, 3}, {x, tensor({2, 4})}, "shapes differ");
  expect_refused(ArgSort{}, {2, 4}, {x}, "more indices", DType::Int64);
}

TEST_F(Verify, IndexingAndWrites) {
  const Value table = input(graph, 9, DType::Float32, 6);
  const Value index = tensor({2, 4}, DType::Int64);
  const Geometry rows = Geometry::contiguous({2, 3});
  const Indexing by_row{{0}, {-1, 1}};
  expect_refused(Gather{by_row}, {2, 4}, {view(table, rows), index}, "leaves the table");
  expect_refused(Scatter{rows, by_row}, {6}, {table, tensor({2, 3}), index}, "shapes differ");
  expect_refused(Update{{{2, 3}, {4, 1}}}, {6}, {table, tensor({2, 3})}, "out of bounds");
}

TEST_F(Verify, Products) {
  const Value a = tensor({2, 3});
  expect_refused(MatMul{}, {2, 5}, {a, tensor({4, 5})}, "shapes differ");
  expect_refused(MatMul{}, {2, 5}, {a, tensor({3, 5}), tensor({4})}, "shapes differ");
  expect_refused(Convolution{{{1}, {0}, {1}}}, {1, 4, 6}, {tensor({1, 2, 8}), tensor({4, 3, 3})},
                 "shapes differ");
  const MultiplyAdd way{};
  expect_refused(Product{{.multiply_add = &way}, {Product::Role::A}}, {2, 3}, {a}, "two factors");
}

TEST_F(Verify, Loops) {
  LoopBuilder loop(graph, 3);
  const Value state = loop.state(tensor({2}));
  const Value of_another = LoopBuilder(graph, 3).state(tensor({2}));
  expect_refused(Elementwise{Op::Add}, {2}, {state, of_another}, "another loop");
  expect_refused(State{state->loop, 1}, {2}, {state}, "do not nest");
  expect_refused(Element{7}, {3}, {tensor({3, 2})}, "shapes differ");
  expect_refused(Loop{state->loop, 3, 1}, {}, {state, tensor({3})}, "shapes differ");
  loop.finish({state});
  expect_refused(Yielded{0, true}, {2}, loop.last(state)->operands, "shapes differ");
}

TEST_F(Verify, AWindowThatFitsOnlySomeSizesIsGuarded) {
  slice(tensor({symbols.declare(20, "n")}), 0, 0, 16);
  Binding sizes(symbols);
  EXPECT_TRUE(sizes.bind(std::vector<int64_t>{16}));
  EXPECT_FALSE(sizes.bind(std::vector<int64_t>{15}));
}

}  // namespace
}  // namespace braid::ir
