#include "schedule/schedule.h"

#include <algorithm>

namespace braid::schedule {
namespace {

using Ids = std::vector<int32_t>;

Ids unique(Ids ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

void add_reads(Ids& buffers, const Nest& nest) {
  for (const Expr& expr : nest.exprs) {
    if (expr.kind == Expr::Kind::Load) buffers.push_back(nest.accesses[expr.access].buffer);
  }
}

void add_reads(Ids& buffers, const Sort& sort) { buffers.push_back(sort.source.buffer); }

void add_reads(Ids& buffers, const Bags& bags) {
  for (const Place& operand : bags.operands()) buffers.push_back(operand.buffer);
}

void add_reads(Ids& buffers, const Repeat& repeat) {
  for (const Repeat::Input& input : repeat.inputs) buffers.push_back(input.first_step.buffer);
}

void add_reads(Ids& buffers, const ProductPlan& plan) {
  for (const Product* product : products_of(plan)) {
    for (const Place& operand : product->operands()) buffers.push_back(operand.buffer);
    if (product->epilogue) add_reads(buffers, *product->epilogue);
  }
  if (const auto* winograd = std::get_if<WinogradProduct>(&plan))
    buffers.push_back(winograd->filters.buffer);
}

void add_writes(Ids& buffers, const Nest& nest) {
  for (const Store& store : nest.stores) buffers.push_back(nest.accesses[store.access].buffer);
}

void add_writes(Ids& buffers, const Sort& sort) { buffers.push_back(sort.result); }

void add_writes(Ids& buffers, const Bags& bags) { buffers.push_back(bags.result); }

void add_writes(Ids& buffers, const Repeat& repeat) {
  for (const Repeat::Output& output : repeat.outputs) buffers.push_back(output.buffer);
}

void add_writes(Ids& buffers, const ProductPlan& plan) {
  for (const Product* product : products_of(plan)) {
    buffers.push_back(product->result);
    if (product->epilogue) add_writes(buffers, *product->epilogue);
  }
}

}  // namespace

std::vector<Place> Bags::operands() const {
  std::vector places{table, indices, starts, ends};
  if (factors) places.push_back(*factors);
  return places;
}

BufferId Schedule::add_buffer(Buffer buffer) {
  const auto id = static_cast<BufferId>(buffers.size());
  buffer.storage = id;
  if (buffer.previous != kNone) {
    buffer.storage = buffers[buffer.previous].storage;
    buffers[buffer.previous].overwritten = true;
  }
  buffers.push_back(buffer);
  return id;
}

bool Schedule::is_private(BufferId buffer) const {
  const Buffer& b = buffers[buffer];
  return b.space == Buffer::Space::Arena && b.previous == kNone && !b.overwritten;
}

void erase_steps(std::vector<Step>& steps, const std::vector<bool>& marked) {
  std::vector<Step> kept;
  for (size_t step = 0; step < steps.size(); ++step) {
    if (!marked[step]) kept.push_back(std::move(steps[step]));
  }
  steps = std::move(kept);
}

std::vector<BufferId> reads_of(const Step& step) {
  Ids buffers;
  std::visit([&](const auto& work) { add_reads(buffers, work); }, step.work);
  return unique(std::move(buffers));
}

std::vector<BufferId> writes_of(const Step& step) {
  Ids buffers;
  std::visit([&](const auto& work) { add_writes(buffers, work); }, step.work);
  return unique(std::move(buffers));
}

std::vector<Ids> dependencies(const Schedule& schedule) {
  std::vector<Ids> writers(schedule.buffers.size());
  std::vector<Ids> readers(schedule.buffers.size());
  std::vector<Ids> result;
  for (int32_t index = 0; index < std::ssize(schedule.steps); ++index) {
    const Ids reads = reads_of(schedule.steps[index]);
    const Ids writes = writes_of(schedule.steps[index]);
    Ids earlier;
    const auto follow = [&](const Ids& steps) {
      earlier.insert(earlier.end(), steps.begin(), steps.end());
    };
    for (const BufferId buffer : reads) follow(writers[buffer]);
    for (const BufferId buffer : writes) {
      if (const BufferId old = schedule.buffers[buffer].previous; old != kNone) {
        follow(writers[old]);
        follow(readers[old]);
      }
    }
    for (const BufferId buffer : reads) readers[buffer].push_back(index);
    for (const BufferId buffer : writes) writers[buffer].push_back(index);
    result.push_back(unique(std::move(earlier)));
  }
  return result;
}

std::vector<int32_t> count_readers(const Schedule& schedule) {
  std::vector<int32_t> readers(schedule.buffers.size());
  for (const Step& step : schedule.steps) {
    for (const BufferId buffer : reads_of(step)) ++readers[buffer];
  }
  return readers;
}

}  // namespace braid::schedule
