#include "codegen/jit/memory_cache.h"

namespace braid::codegen {

MemoryCache::Code MemoryCache::find(const std::string& key) {
  const auto entry = known_.find(key);
  Code code = entry == known_.end() ? nullptr : entry->second.lock();
  if (code) keep_alive(code);
  return code;
}

void MemoryCache::insert(const std::string& key, const Code& code) {
  known_[key] = code;
  keep_alive(code);
  if (known_.size() > 2 * size_after_sweep_) {
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = known_.size();
  }
}

void MemoryCache::keep_alive(const Code& code) {
  if (const auto place = places_.find(code.get()); place != places_.end()) {
    recent_.splice(recent_.begin(), recent_, place->second);
    return;
  }
  recent_.push_front(code);
  places_[code.get()] = recent_.begin();
  if (recent_.size() > capacity_) {
    places_.erase(recent_.back().get());
    recent_.pop_back();
  }
}

}  // namespace braid::codegen
