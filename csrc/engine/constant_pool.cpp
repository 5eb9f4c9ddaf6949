#include "engine/constant_pool.h"

namespace braid::engine {

ConstantPool::Memory ConstantPool::find(const Fingerprint& key) {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(key);
  return entry != entries_.end() ? entry->second.lock() : nullptr;
}

void ConstantPool::insert(const Fingerprint& key, const Memory& memory) {
  const std::scoped_lock lock(mutex_);
  entries_[key] = memory;
  if (entries_.size() < sweep_at_) return;
  std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  sweep_at_ = 2 * entries_.size() + 64;
}

}  // namespace braid::engine
