#include "engine/harness.h"

#include <cmath>
#include <cstdlib>

#include <sys/mman.h>
#include <unistd.h>

#include "codegen/jit/compiler.h"
#include "engine/reference.h"
#include "ir/print.h"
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

std::span<float> Harness::make_data(int64_t length) {
  const std::span<float> data = memory_.emplace_back(length, draw(0, 3) != 0).elements();
  for (float& element : data) element = static_cast<float>(draw(-3, 3));
  return data;
}

ir::Value Harness::flat_input(int64_t length) {
  inputs_.push_back(make_data(length));
  return ir::input(graph_, std::ssize(inputs_) - 1, ir::DType::Float32, length);
}

ir::Value Harness::weight(const ir::Shape& shape) {
  const int64_t length = ir::numel(shape);
  return ir::reshape(ir::weight(graph_, make_data(length).data(), ir::DType::Float32, length),
                     shape);
}

::testing::AssertionResult Harness::matches_reference(int threads, double tolerance) {
  std::vector<Numbers> inputs;
  std::vector<void*> buffers;
  for (const std::span<float> input : inputs_) {
    inputs.emplace_back(input.begin(), input.end());
    buffers.push_back(input.data());
  }
  const std::vector<Numbers> expected = interpret(graph_, inputs);

  std::vector<std::pair<ir::Value, std::span<float>>> results;
  for (const ir::Value effect : graph_.effects())
    results.emplace_back(effect, inputs_[slot_written_by(effect)]);
  for (const ir::Value output : graph_.outputs()) {
    results.emplace_back(output, make_data(output->numel()));
    buffers.push_back(results.back().second.data());
  }
  executable_ = std::make_unique<engine::Executable>(graph_, std::vector<std::string>{"op"},
                                                     engine::Settings{threads}, pool_);
  if (executable_->run(buffers.data(), std::ssize(inputs_)) != ir::Fault::None) {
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
