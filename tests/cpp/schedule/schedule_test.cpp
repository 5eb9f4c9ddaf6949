#include <gmock/gmock.h>

#include "ir/formula.h"
#include "schedule/pipeline.h"
#include "schedule/plan_memory.h"
#include "schedule/print.h"
#include "schedule/verify.h"

namespace braid::schedule {
namespace {

using ir::Op;
using ir::Shape;
using ir::Value;
using testing::HasSubstr;
using testing::Not;

class Scheduling : public testing::Test {
 protected:
  Value flat(const ir::Size& length) {
    return ir::input(graph, slots_++, ir::DType::Float32, length);
  }
  Value tensor(const Shape& shape) { return ir::reshape(flat(ir::numel(shape)), shape); }
  /// Scheduling never reads a weight, so any distinct address will do.
  Value weight(const Shape& shape) {
    return ir::reshape(
        ir::weight(graph, &addresses_.at(slots_++), ir::DType::Float32, ir::numel(shape).fixed()),
        shape);
  }
  Value convolve(Value x, int64_t channels) {
    return ir::convolution(x, weight({channels, x->shape[1], 3, 3}), {{1, 1}, {1, 1}, {1, 1}},
                           {x->shape[2], x->shape[3]});
  }

  /// The schedule of a call, once the constants are computed.
  Schedule schedule(const std::vector<Value>& outputs) {
    graph.set_outputs(outputs);
    return make_schedule(graph, config, [&](const ir::Graph&, const std::vector<Value>& constants) {
      std::vector<const void*> memory(constants.size());
      for (const void*& address : memory) address = &addresses_.at(slots_++);
      return memory;
    });
  }

  static int64_t arena_bytes(const Schedule& s) {
    std::vector<int64_t> offsets(s.buffers.size());
    return place_temporaries(s, ir::Binding(), offsets);
  }
  static std::string print(const Schedule& s) { return schedule::print(s, 2); }
  static std::string fault_of(const Schedule& s) { return find_fault(s, {}).value_or("none"); }
  static int64_t launches(const Schedule& s) { return s.steps.back().launch + 1; }

  ir::Graph graph;
  Config config{{"avx2", 32, 16, 32 << 10, 512 << 10}, 2};

 private:
  int64_t slots_ = 0;
  std::array<char, 256> addresses_{};
};

TEST_F(Scheduling, BranchesOfOneShapeShareALoop) {
  const Value x = tensor({2, 4}) * 2;
  const Value y = tensor({2, 4}) * 2;
  EXPECT_EQ(schedule({x + x, y + y}).steps.size(), 1);
}

TEST_F(Scheduling, BranchesOfDifferentShapesShareALaunch) {
  const Schedule s = schedule({exp(tensor({5, 7})), ir::reduce(Op::Add, tensor({3, 90}), {1})});
  EXPECT_EQ(s.steps.size(), 2);
  EXPECT_EQ(launches(s), 1);
}

TEST_F(Scheduling, AResultThatIsKeptStillHasAnEpilogue) {
  const Value before = ir::matmul(tensor({200, 32}), tensor({32, 32}));
  const Schedule s = schedule({before, sigmoid(before)});
  EXPECT_EQ(s.steps.size(), 1);
  EXPECT_EQ(fault_of(s), "none");
}

TEST_F(Scheduling, SoftmaxIsOneNestThatKeepsItsExponentials) {
  const Value x = tensor({64, 100});
  const Value weights = exp(x - ir::reduce(Op::Max, x, {1}));
  const Schedule s = schedule({weights / ir::reduce(Op::Add, weights, {1})});
  EXPECT_EQ(s.steps.size(), 1);
  EXPECT_EQ(arena_bytes(s), 0);
  EXPECT_THAT(print(s), HasSubstr("exp(e2) kept"));
}

TEST_F(Scheduling, CostlyWorkIsNotRepeatedByABroadcast) {
  EXPECT_EQ(schedule({exp(tensor({300})) + tensor({200, 300})}).steps.size(), 2);
}

TEST_F(Scheduling, RotatingHalvesNeedsNoTemporary) {
  const Value x = tensor({16, 64});
  const Value rotated = ir::concat({-ir::slice(x, 1, 32, 32), ir::slice(x, 1, 0, 32)}, 1);
  const Schedule s = schedule({x + rotated * tensor({64})});
  EXPECT_EQ(s.steps.size(), 1);
  EXPECT_EQ(arena_bytes(s), 0);
}

TEST_F(Scheduling, ATinyInnerAxisIsShuffledNotWalked) {
  const Schedule s = schedule({ir::transpose(tensor({9000, 3}), 0, 1) * tensor({3, 1})});
  EXPECT_THAT(print(s), HasSubstr("for i0<9000:1x8\n"));
  EXPECT_THAT(print(s), HasSubstr("b0[3 i0].2"));
}

TEST_F(Scheduling, AWholeTensorSumIsSplitForTheThreads) {
  const Schedule s = schedule({ir::reduce(Op::Add, tensor({1'000'003}), {0})});
  EXPECT_EQ(launches(s), 2);
  EXPECT_THAT(print(s), HasSubstr("for i0<122 i1<8192:reduced:4x8"));
}

TEST_F(Scheduling, AnUpdateInPlaceCopiesNothing) {
  const Value cache = flat(1 << 20);
  const Value written = ir::update(cache, {{64}, {1}, 640}, exp(tensor({64})));
  graph.add_effect(written);
  EXPECT_EQ(arena_bytes(schedule({ir::reduce(Op::Add, ir::slice(written, 0, 0, 704), {0})})), 0);
}

TEST_F(Scheduling, AShiftedUpdateReadsBeforeItWrites) {
  const Value memory = flat(100);
  graph.add_effect(ir::update(memory, {{99}, {1}, 1}, ir::slice(memory, 0, 0, 99) + 1));
  EXPECT_EQ(launches(schedule({})), 2);
}

TEST_F(Scheduling, BiasAndActivationRideOnTheProduct) {
  const Schedule s =
      schedule({tanh(ir::matmul(tensor({50, 64}), weight({64, 96})) + weight({96}))});
  EXPECT_EQ(s.steps.size(), 1);
  EXPECT_THAT(print(s), HasSubstr("tanh(e0)"));
  EXPECT_THAT(print(s), Not(HasSubstr("add(")));
}

TEST_F(Scheduling, ThreadsShareTheWeightsOfOneRowEvenly) {
  config.target = {"avx512", 64, 32, 48 << 10, 2 << 20};
  EXPECT_THAT(print(schedule({ir::matmul(tensor({1, 1000}), weight({1000, 640}))})),
              HasSubstr("10 tasks of 6x64"));
}

TEST_F(Scheduling, ProductsOfOneInputBecomeOne) {
  const Value x = tensor({9, 20});
  const Value q = ir::matmul(x, weight({20, 12})) + weight({12});
  const Schedule s = schedule({q * ir::matmul(x, weight({20, 12}))});
  EXPECT_EQ(s.steps.size(), 2);
  EXPECT_THAT(print(s), HasSubstr("m=9 n=24 k=20"));
}

TEST_F(Scheduling, ConvolutionsWriteStraightIntoTheirConcatenation) {
  const Value x = ir::permute(tensor({1, 9, 9, 8}), {0, 3, 1, 2});
  const Value joined = ir::concat({maximum(convolve(x, 8), 0), maximum(convolve(x, 24), 0)}, 1);
  const Schedule s = schedule({ir::permute(joined, {0, 2, 3, 1})});
  EXPECT_EQ(launches(s), 2) << "padding, then both products";
}

TEST_F(Scheduling, TheLargeWinogradTileIsForAveragedResultsOnly) {
  const Value y = convolve(tensor({1, 64, 28, 28}), 64);
  EXPECT_THAT(print(schedule({y})), HasSubstr("winograd=2"));
  EXPECT_THAT(print(schedule({ir::reduce(Op::Add, y, {2, 3})})), HasSubstr("winograd=4"));
  config.options.winograd = false;
  EXPECT_THAT(print(schedule({y})), HasSubstr("winograd=0"));
}

TEST_F(Scheduling, TheArenaDoesNotGrowWithDepth) {
  Value x = tensor({256, 256});
  for (int layer = 0; layer < 20; ++layer) x = tanh(ir::matmul(x, weight({256, 256})));
  EXPECT_LT(arena_bytes(schedule({x})), 3 * 256 * 256 * 4);
}

TEST_F(Scheduling, TheLargeWinogradTileIsNotForResultsThatAreComparedDividedOrCropped) {
  const Value y = convolve(tensor({1, 64, 28, 28}), 64);
  for (const Value exposed : {ir::cast(y > 0, y->dtype), 1 / y, ir::slice(y, 2, 5, 1)}) {
    EXPECT_THAT(print(schedule({ir::reduce(Op::Add, exposed, {2, 3})})), HasSubstr("winograd=2"));
  }
}

/// Three launches, the first two of which each write a temporary.
class Verifying : public Scheduling {
 protected:
  Schedule sound() {
    const Value first = ir::copy(exp(tensor({40, 30})));
    const Value second = ir::reduce(Op::Add, first, {0});
    return schedule({ir::reduce(Op::Max, first * second, {1})});
  }
};

TEST_F(Verifying, PassesWhatTheSchedulerMakes) { EXPECT_EQ(fault_of(sound()), "none"); }

TEST_F(Verifying, FindsAnAccessOutOfBounds) {
  Schedule s = sound();
  std::get<Nest>(s.steps.front().work).accesses.front().offset += 1;
  EXPECT_NE(fault_of(s), "none");
}

TEST_F(Verifying, FindsARaceWithinALaunch) {
  Schedule s = sound();
  for (Step& step : s.steps) step.launch = 0;
  EXPECT_NE(fault_of(s), "none");
}

TEST_F(Verifying, FindsLiveTemporariesThatOverlap) {
  Schedule s = sound();
  for (Temporary& temporary : s.arena) temporary.above.clear();
  EXPECT_NE(fault_of(s), "none");
}

TEST_F(Verifying, FindsAReadOfWhatNothingWrote) {
  Schedule s = sound();
  s.steps.erase(s.steps.begin());
  EXPECT_NE(fault_of(s), "none");
}

TEST_F(Scheduling, ALongChainIsCutIntoBoundedNests) {
  Value x = tensor({100});
  for (int i = 0; i < 20'000; ++i) x = x * x + 0.25;
  for (const Step& step : schedule({x}).steps)
    EXPECT_LE(std::get<Nest>(step.work).exprs.size(), 256);
}

}  // namespace
}  // namespace braid::schedule
