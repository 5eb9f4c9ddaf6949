#include <gtest/gtest.h>

#include "fuser/fused_graphs.h"

namespace braid::fuser {
namespace {

TEST(Partition, JoinsUnconnectedBranches) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor, %y : Tensor):
  %a : Tensor = aten::neg(%x)
  %s : Tensor = aten::sin(%y)
  %b : Tensor = aten::neg(%s)
  return (%a, %b))"),
            "s [a b]");
}

TEST(Partition, KeepsAReadBeforeAWriteThroughAView) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor):
  %a : Tensor = aten::neg(%x)
  %s : Tensor = aten::sin(%a)
  %v : Tensor = aten::t(%a)
  %w : Tensor = aten::relu_(%v)
  return (%s, %w))"),
            "[a v] s [w]");
}

TEST(Partition, AssumesThatInputsOverlap) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor, %y : Tensor):
  %w : Tensor = aten::relu_(%x)
  %s : Tensor = aten::sin(%y)
  return (%s, %w))"),
            "[w] s");
}

TEST(Partition, KnowsThatDropoutMayReturnItsInput) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor):
  %p : float = prim::Constant[value=0.5]()
  %no : bool = prim::Constant[value=0]()
  %a : Tensor = aten::neg(%x)
  %d : Tensor = aten::dropout(%a, %p, %no)
  %s : Tensor = aten::sin(%a)
  %w : Tensor = aten::relu_(%d)
  return (%s, %w))"),
            "[a d] s [w]");
}

TEST(Partition, DoesNotMistakeTheOperandsOfACatForAliases) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor):
  %zero : int = prim::Constant[value=0]()
  %a : Tensor = aten::neg(%x)
  %b : Tensor = aten::abs(%x)
  %l : Tensor[] = prim::ListConstruct(%a, %b)
  %c : Tensor = aten::cat(%l, %zero)
  %s : Tensor = aten::sin(%a)
  %w : Tensor = aten::relu_(%b)
  return (%c, %s, %w))"),
            "[a b l c w] s");
}

TEST(Partition, ASizeNeverCostsAGroup) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor):
  %zero : int = prim::Constant[value=0]()
  %a : Tensor = aten::neg(%x)
  %n : int = aten::size(%x, %zero)
  %e : Tensor = aten::nonzero_static(%x, %n, %zero)
  %b : Tensor = aten::neg(%e)
  return (%a, %b))"),
            "n e [a b]");
}

TEST(Partition, RepeatsTracedSizeArithmeticInEachGroup) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor):
  %zero : int = prim::Constant[value=0]()
  %n : int = aten::size(%x, %zero)
  %t : Tensor = prim::NumToTensor(%n)
  %a : Tensor = aten::mul(%x, %t)
  %s : Tensor = aten::sin(%a)
  %b : Tensor = aten::mul(%s, %t)
  return (%b))"),
            "[n t a] s [t b]");
}

TEST(Partition, SinksABranchThatWouldWaitForSeveralLevels) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor, %m : Tensor):
  %a : Tensor = aten::neg(%x)
  %s : Tensor = aten::sin(%a)
  %b : Tensor = aten::neg(%s)
  %t : Tensor = aten::sin(%b)
  %mask : Tensor = aten::abs(%m)
  %c : Tensor = aten::mul(%t, %mask)
  return (%c))"),
            "[a] s [b] t [mask c]");
}

TEST(Partition, DoesNotSinkTheLastReaderOfAnIntermediate) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor):
  %a : Tensor = aten::neg(%x)
  %top : Tensor = aten::max(%a)
  %s : Tensor = aten::sin(%a)
  %b : Tensor = aten::neg(%s)
  %t : Tensor = aten::sin(%b)
  %c : Tensor = aten::mul(%t, %top)
  return (%c))"),
            "[a top] s [b] t [c]");
}

TEST(Partition, RunsNothingAheadOfACheckThatGuardsIt) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor, %y : Tensor):
  %message : str = prim::Constant[value="bad"]()
  %a : Tensor = aten::neg(%x)
  %bad : bool = aten::Bool(%a)
  prim::If(%bad)
    block0():
      prim::RaiseException(%message, %message)
      -> ()
    block1():
      -> ()
  %b : Tensor = aten::neg(%y)
  return (%b))"),
            "[a] bad If{RaiseException}{} [b]");
}

TEST(Partition, TakesALoopOverTimeWhole) {
  EXPECT_EQ(fused_outline(R"(
graph(%x : Tensor, %h0 : Tensor, %steps : int):
  %zero : int = prim::Constant[value=0]()
  %go : bool = prim::Constant[value=1]()
  %last : Tensor = prim::Loop(%steps, %go, %h0)
    block0(%i : int, %h : Tensor):
      %row : Tensor = aten::select(%x, %zero, %i)
      %a : Tensor = aten::mul(%row, %h)
      %b : Tensor = aten::mul(%a, %i)
      -> (%go, %b)
  return (%last))"),
            "[last{row a b}]");
}

TEST(Partition, AppliesTheSizeOptions) {
  const std::string chain = R"(
graph(%x : Tensor):
  %a : Tensor = aten::neg(%x)
  %b : Tensor = aten::neg(%a)
  %c : Tensor = aten::neg(%b)
  %s : Tensor = aten::sin(%c)
  %d : Tensor = aten::neg(%s)
  return (%d))";
  EXPECT_EQ(fused_outline(chain, {{.min_group_size = 2}}), "[a b c] s d");
  EXPECT_EQ(fused_outline(chain, {{.max_group_size = 2}}), "[a b] [c] s [d]");
  EXPECT_EQ(fused_outline(chain, {{.start_index = 1, .end_index = 3}}), "a [b c] s d");
}

}  // namespace
}  // namespace braid::fuser
