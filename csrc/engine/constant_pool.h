#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "support/fingerprint.h"

namespace braid::engine {

/// Results computed from weights alone, such as packed matrices, for as long as some plan uses
/// them. Weights are known by their address, so the pool must not outlive them.
class ConstantPool {
 public:
  using Memory = std::shared_ptr<std::byte>;

  Memory find(const Fingerprint& key);
  void insert(const Fingerprint& key, const Memory& memory);

 private:
  std::mutex mutex_;
  std::unordered_map<Fingerprint, std::weak_ptr<std::byte>, Fingerprint::Hash> entries_;
  size_t sweep_at_ = 64;
};

}  // namespace braid::engine
