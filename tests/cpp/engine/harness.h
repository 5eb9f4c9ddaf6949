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

  /// A size that may change from call to call, and is `value` in the one that is planned.
  ir::Size symbol(int64_t value) {
    return symbols_.declare(value, fmt::format("n{}", symbols_.count())).settled();
  }

  ir::Value flat_input(const ir::Size& length);
  ir::Value input(const ir::Shape& shape) {
    return ir::reshape(flat_input(ir::numel(shape)), shape);
  }
  ir::Value weight(const ir::Shape& shape);

  /// Compiles and runs the graph, and compares its outputs and the inputs that it writes.
  ::testing::AssertionResult matches_reference(int threads = 2, double tolerance = 0);

  // These follow `matches_reference`, and take a value for each symbol.
  bool serves(const std::vector<int64_t>& values) { return sizes_.bind(values); }
  /// Runs the same executable at other sizes, which it must serve.
  ::testing::AssertionResult matches_at(const std::vector<int64_t>& values, double tolerance = 0);

  const ir::Binding& sizes() const { return sizes_; }
  const engine::Executable& executable() const { return *executable_; }
  std::string printed_schedule() const;
  int64_t workspace_bytes() const { return bound_->workspace_bytes(); }

 private:
  std::span<float> make_data(std::deque<GuardedFloats>& owner, int64_t length);
  ::testing::AssertionResult run_and_compare(double tolerance);

  std::mt19937 random_;
  ir::Symbols symbols_;
  ir::Graph graph_;
  std::deque<GuardedFloats> weights_;
  std::vector<ir::Size> input_lengths_;
  engine::ConstantPool pool_;
  std::unique_ptr<engine::Executable> executable_;
  std::unique_ptr<engine::BoundExecutable> bound_;
  ir::Binding sizes_;
};

}  // namespace braid::testing
