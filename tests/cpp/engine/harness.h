#pragma once

#include <deque>
#include <random>
#include <span>

#include <gtest/gtest.h>

#include "engine/executable.h"
#include "ir/formula.h"

namespace braid::testing {

/// Floats between two pages that may not be touched, right against one of them.
class GuardedFloats {
 public:
  GuardedFloats(int64_t count, bool against_end);
  GuardedFloats(const GuardedFloats&) = delete;
  GuardedFloats& operator=(const GuardedFloats&) = delete;
  ~GuardedFloats();

  std::span<float> elements() const { return elements_; }

 private:
  std::span<std::byte> mapping_;
  std::span<float> elements_;
};

/// A graph on float32 data in guarded memory, and the check of its machine code against the
/// reference. The data are small integers, so that sums are exact in any order.
class Harness {
 public:
  explicit Harness(uint32_t seed = 0) : random_(seed) {}

  ir::Graph& graph() { return graph_; }
  /// From `low` to `high`, both included.
  int64_t draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  ir::Value flat_input(int64_t length);
  ir::Value input(const ir::Shape& shape) {
    return ir::reshape(flat_input(ir::numel(shape)), shape);
  }
  ir::Value weight(const ir::Shape& shape);

  /// Compiles and runs the graph, and compares its outputs and the inputs that it writes.
  ::testing::AssertionResult matches_reference(int threads = 2, double tolerance = 0);

  const engine::Executable& executable() const { return *executable_; }

 private:
  std::span<float> make_data(int64_t length);

  std::mt19937 random_;
  ir::Graph graph_;
  std::deque<GuardedFloats> memory_;
  std::vector<std::span<float>> inputs_;
  engine::ConstantPool pool_;
  std::unique_ptr<engine::Executable> executable_;
};

}  // namespace braid::testing
