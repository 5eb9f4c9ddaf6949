#include "engine/harness.h"
#include "ir/build_loop.h"

namespace braid::testing {
namespace {

using ir::Value;

/// Adds h' = (h w + x[t]) % 5 as outputs, at every step and after the last.
void add_recurrence(Harness& h, Value x, Value w) {
  ir::LoopBuilder loop(h.graph(), x->shape[0]);
  const Value state = loop.state(h.input({x->shape[1], x->shape[2]}));
  const Value next = ir::rem(ir::matmul(state, w) + loop.element(x), 5);
  loop.finish({next});
  h.graph().add_output(loop.stacked(next));
  h.graph().add_output(loop.last(next));
}

TEST(Loops, TakeAnyNumberOfSteps) {
  // The widest is worth sharing among the threads at each step.
  for (const int64_t width : {3, 40, 400}) {
    Harness h;
    const ir::Size steps = h.symbol(9);
    add_recurrence(h, h.input({steps, h.symbol(3), width}), h.weight({width, width}));
    ASSERT_TRUE(h.matches_reference(3)) << width;
    EXPECT_TRUE(h.matches_at({8, 2})) << width;
    EXPECT_TRUE(h.matches_at({13, 7})) << width;
  }
}

TEST(Loops, RunSideBySideAndBackwards) {
  Harness h;
  const Value x = ir::transpose(h.input({4, h.symbol(20), 64}), 0, 1);
  add_recurrence(h, x, h.weight({64, 64}));
  add_recurrence(h, ir::flip(x, 0), h.input({64, 64}));
  ASSERT_TRUE(h.matches_reference());
  EXPECT_TRUE(h.matches_at({31}));
}

TEST(Loops, StatesMayTradePlaces) {
  Harness h;
  const ir::Size steps = h.symbol(2);
  ir::LoopBuilder loop(h.graph(), steps);
  const Value a = loop.state(h.input({5, 5}));
  const Value b = loop.state(h.input({5, 5}));
  const Value turned = ir::transpose(a, 0, 1);
  const Value total = ir::reduce(ir::Op::Add, a * loop.element(h.input({steps, 5})), {1});
  loop.finish({b, turned}, {total});
  for (const Value result : {loop.last(b), loop.last(turned), loop.stacked(total)})
    h.graph().add_output(result);
  ASSERT_TRUE(h.matches_reference());
  for (const int64_t count : {3, 4, 7}) EXPECT_TRUE(h.matches_at({count}));
}

TEST(Loops, EachStepWritesToAFreshCopyOfWhatLiesOutside) {
  Harness h;
  const Value outside = ir::owned_copy(h.input({6}));
  const ir::Geometry front{{3}, {1}};
  ir::LoopBuilder loop(h.graph(), 4);
  const Value written =
      ir::update(outside, front, ir::view(outside, front) + loop.element(h.input({4, 3})));
  loop.finish({}, {written});
  h.graph().add_output(loop.stacked(written));
  EXPECT_TRUE(h.matches_reference());
}

}  // namespace
}  // namespace braid::testing
