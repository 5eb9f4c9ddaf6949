#include "fuser/use_lists.h"

#include <gtest/gtest.h>

#include "fuser/fused_graphs.h"

// Graph::lint checks every list of uses against the inputs of the nodes.
namespace braid::fuser {
namespace {

constexpr const char* kSharedValues = R"(
graph(%x : Tensor, %y : Tensor, %flag : bool):
  %a : Tensor[] = prim::ListConstruct(%x, %x)
  %b : Tensor[] = prim::ListConstruct(%x)
  %c : Tensor[] = prim::If(%flag)
    block0():
      %d : Tensor[] = prim::ListConstruct(%x, %x, %x)
      -> (%d)
    block1():
      -> (%b)
  return (%a, %c, %x))";

TEST(UseLists, PrependingRenumbersOnlyTheNodesThatGainAnInput) {
  const GraphPtr graph = parse(kSharedValues);
  Value* x = graph->inputs()[0];
  Value* y = graph->inputs()[1];
  FlatMap<Node*, Value*> firsts;
  walk(graph->block(), [&](Node* node) {
    if (node->inputs().size() > 1) firsts[node] = y;
  });
  prepend_inputs(firsts);
  graph->lint();
  EXPECT_EQ(graph->outputs()[0]->node()->inputs().vec(), (std::vector{y, x, x}));
  EXPECT_EQ(y->uses().size(), 2);
  EXPECT_EQ(x->uses().size(), 7);
}

TEST(UseLists, ClearingLeavesOnlyUnusedInputs) {
  const GraphPtr graph = parse(kSharedValues);
  clear_body(*graph);
  graph->lint();
  EXPECT_EQ(outline(graph->block()), "");
  EXPECT_TRUE(graph->outputs().empty());
  for (const Value* input : graph->inputs()) EXPECT_FALSE(input->hasUses());
}

}  // namespace
}  // namespace braid::fuser
