#include "engine/work/work.h"

#include <algorithm>

namespace braid::engine {

Address::Address(const schedule::Schedule& schedule, schedule::BufferId buffer, int64_t element) {
  using Space = schedule::Buffer::Space;
  const schedule::Buffer& storage = schedule.storage_of(buffer);
  space_ = storage.space;
  slot_ = storage.slot;
  offset_ = element * ir::size_of(storage.dtype) + (space_ == Space::Arena ? storage.slot : 0);
  // No step writes to a weight.
  if (space_ == Space::Weight)
    fixed_ = static_cast<std::byte*>(const_cast<void*>(storage.data)) + offset_;
}

std::vector<std::shared_ptr<const codegen::MachineCode>> Linker::link(int threads) const {
  auto code = codegen::compile(sources_, threads);
  for (size_t i = 0; i < code.size(); ++i) bindings_[i](code[i]->entry());
  std::ranges::sort(code);
  code.erase(std::unique(code.begin(), code.end()), code.end());
  code.shrink_to_fit();
  return code;
}

}  // namespace braid::engine
