#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "codegen/jit.h"

namespace braid::codegen {

/// Finds any kernel that is still in use, and keeps the most recently asked for alive. Not
/// thread-safe.
class MemoryCache {
 public:
  using Code = std::shared_ptr<const MachineCode>;

  explicit MemoryCache(size_t capacity) : capacity_(capacity) {}

  /// Null if there is none.
  Code find(const std::string& key);

  void insert(const std::string& key, const Code& code);

 private:
  void keep_alive(const Code& code);

  size_t capacity_;
  std::unordered_map<std::string, std::weak_ptr<const MachineCode>> known_;
  size_t size_after_sweep_ = 0;
  std::list<Code> recent_;  ///< newest first
  std::unordered_map<const MachineCode*, std::list<Code>::iterator> places_;
};

}  // namespace braid::codegen
