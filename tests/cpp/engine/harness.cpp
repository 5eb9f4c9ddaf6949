#include "engine/harness.h"

#include <cmath>
#include <cstdlib>

#include <sys/mman.h>
#include <unistd.h>

#include "codegen/jit/compiler.h"
#include "engine/reference.h"
#include "ir/print.h"
#include "schedule/print.h"
#include "schedule/verify.h"
#include "support/arithmetic.h"

namespace braid::testing {
namespace {

[[maybe_unused]] const bool kEnvironmentIsSet = [] {
  setenv("TORCH_BRAID_CACHE_DIR", "off", 1);
  codegen::verify_modules();
  return true;
}();

int64_t slot_written_by(ir::Value write) {
  while (!write->is<ir::Input>()) write = write->operands[0];
  return write->as<ir::Input>()->slot;
}

}  // namespace

GuardedFloats::GuardedFloats(int64_t count, bool against_end) {
  const int64_t page = getpagesize();
  const int64_t bytes = round_up(4 * count, page);
  void* start = mmap(nullptr, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mapping_ = {static_cast<std::byte*>(start), static_cast<size_t>(bytes + 2 * page)};
  mprotect(&mapping_[page], bytes, PROT_READ | PROT_WRITE);
  elements_ = {reinterpret_cast<float*>(&mapping_[page + (against_end ? bytes - 4 * count : 0)]),
               static_cast<size_t>(count)};
}

GuardedFloats::~GuardedFloats() { munmap(mapping_.data(), mapping_.size()); }

std::span<float> Harness::make_data(std::deque<GuardedFloats>& owner, int64_t length) {
  const std::span<float> data = owner.emplace_back(length, draw(0, 3) != 0).elements();
  for (float& element : data) element = static_cast<float>(draw(-3, 3));
  return data;
}

ir::Value Harness::flat_input(const ir::Size& length) {
  input_lengths_.push_back(length);
  return ir::input(graph_, std::ssize(input_lengths_) - 1, ir::DType::Float32, length);
}

ir::Value Harness::weight(const ir::Shape& shape) {
  const int64_t length = ir::numel(shape).fixed();
  const float* data = make_data(weights_, length).data();
  return ir::reshape(ir::weight(graph_, data, ir::DType::Float32, length), shape);
}

::testing::AssertionResult Harness::matches_reference(int threads, double tolerance) {
  executable_ = std::make_unique<engine::Executable>(graph_, std::vector<std::string>{"op"},
                                                     engine::Settings{threads}, pool_);
  symbols_.seal();
  sizes_ = ir::Binding(symbols_);
  bound_ = std::make_unique<engine::BoundExecutable>(executable_->bind(sizes_));
  return run_and_compare(tolerance);
}

::testing::AssertionResult Harness::matches_at(const std::vector<int64_t>& values,
                                               double tolerance) {
  if (!sizes_.bind(values)) {
    const ir::Guard& failed = *sizes_.failed_guard();
    return ::testing::AssertionFailure() << failed.where.file_name() << ":" << failed.where.line()
                                         << " guards that " << to_string(failed);
  }
  bound_->bind(sizes_);
  return run_and_compare(tolerance) << "at " << ::testing::PrintToString(values);
}

std::string Harness::printed_schedule() const { return print(executable_->schedule(), 2); }

::testing::AssertionResult Harness::run_and_compare(double tolerance) {
  if (const auto fault = schedule::find_fault(executable_->schedule(), sizes_))
    return ::testing::AssertionFailure() << *fault << "\n" << printed_schedule();

  std::deque<GuardedFloats> memory;
  std::vector<Numbers> inputs;
  std::vector<void*> buffers;
  for (const ir::Size& length : input_lengths_) {
    const std::span<float> input = make_data(memory, sizes_[length]);
    inputs.emplace_back(input.begin(), input.end());
    buffers.push_back(input.data());
  }
  const std::vector<Numbers> expected = interpret(graph_, sizes_, inputs);

  std::vector<std::pair<ir::Value, std::span<float>>> results;
  for (const ir::Value effect : graph_.effects())
    results.emplace_back(effect, memory[slot_written_by(effect)].elements());
  for (const ir::Value output : graph_.outputs()) {
    results.emplace_back(output, make_data(memory, sizes_.numel(output->shape)));
    buffers.push_back(results.back().second.data());
  }
  if (bound_->run(buffers.data(), std::ssize(inputs)) != ir::Fault::None) {
    return ::testing::AssertionFailure() << "a kernel faulted\n" << ir::print(graph_);
  }

  for (const auto& [value, actual] : results) {
    for (size_t i = 0; i < actual.size(); ++i) {
      const double wanted = expected[value->id][i];
      if (actual[i] == wanted || std::abs(actual[i] - wanted) <= tolerance) continue;
      return ::testing::AssertionFailure() << "element " << i << " of %" << value->id << " is "
                                           << actual[i] << ", not " << wanted << "\n"
                                           << ir::print(graph_);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace braid::testing
