#include "engine/work/loop_work.h"

#include "support/error.h"

namespace braid::engine {

LoopWork::LoopWork(const schedule::Repeat& repeat, const Context& context)
    : schedule_(&context.schedule),
      repeat_(&repeat),
      body_({*repeat.body, context.target, context.linker}),
      inputs_(repeat.inputs.size()),
      outputs_(repeat.outputs.size()) {
  constexpr size_t kMostArguments = std::tuple_size_v<Arguments>;
  if (inputs_.size() + outputs_.size() > kMostArguments) {
    unsupported("a loop reads and writes more than {} arrays", kMostArguments);
  }
}

void LoopWork::bind(CallLayout& call) {
  const auto bytes = [&](schedule::BufferId buffer, const ir::Size& elements) {
    return call[elements] * ir::size_of(schedule_->buffers[buffer].dtype);
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [place, stride] = repeat_->inputs[i];
    inputs_[i] = {call.address(place), bytes(place.buffer, stride)};
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const schedule::Repeat::Output& output = repeat_->outputs[i];
    outputs_[i] = {call.address(output.buffer), bytes(output.buffer, output.length)};
  }
  steps_ = call[repeat_->steps];
  body_.bind(call.sizes(), call.threads());
  body_arena_ = call.reserve(body_.arena_bytes());

  tasks = 1;
  cycles = steps_ * body_.cycles();
  scratch_bytes = body_.scratch_bytes();
}

std::byte* LoopWork::output_of(int64_t step, size_t index, const Frame& outer) const {
  const int64_t room = repeat_->outputs[index].stacked ? step : (steps_ - 1 - step) % 2;
  return outputs_[index].first.in(outer) + room * outputs_[index].stride_bytes;
}

Frame LoopWork::frame_of(int64_t step, const Frame& outer, Arguments& arguments) const {
  void** const inputs = arguments.data();
  void** const outputs = inputs + inputs_.size();
  const size_t carried = step > 0 ? repeat_->states : 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs[i] = i < carried ? output_of(step - 1, i, outer)
                            : inputs_[i].first.in(outer) + step * inputs_[i].stride_bytes;
  }
  for (size_t i = 0; i < outputs_.size(); ++i) outputs[i] = output_of(step, i, outer);
  return {inputs, outputs, body_arena_.in(outer), outer.scratch};
}

uint32_t LoopWork::run(int64_t /*task*/, const Frame& frame) const {
  Arguments arguments;
  uint32_t faults = 0;
  for (int64_t step = 0; step < steps_ && faults == 0; ++step) {
    faults = run_alone(body(), frame_of(step, frame, arguments));
  }
  return faults;
}

std::unique_ptr<Work> make_work(const schedule::Repeat& repeat, const Context& context) {
  return std::make_unique<LoopWork>(repeat, context);
}

}  // namespace braid::engine
