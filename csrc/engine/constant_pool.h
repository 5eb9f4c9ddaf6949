#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "ir/graph.h"
#include "support/fork_safe_mutex.h"

namespace braid::engine {

/// Results computed from weights alone, such as packed matrices, for as long as some plan uses
/// them. A pool knows weights by their address, so it is void once one of them changes or is freed.
///
/// Pools also find each other's large results, so that all the graphs of a model share one packed
/// copy. Between pools, a weight is known by its address and a hash of its contents.
class ConstantPool {
 public:
  using Memory = std::shared_ptr<std::byte>;
  using Evaluate = std::function<std::vector<Memory>(const std::vector<ir::Value>& missing)>;

  ConstantPool();

  /// The memory of each of one graph's constants. `evaluate` computes those that are missing, on
  /// `threads` threads. Safe to call from several threads, and after a fork.
  std::vector<Memory> find_or_evaluate(const std::vector<ir::Value>& constants, int64_t threads,
                                       const Evaluate& evaluate);

 private:
  uint64_t id_;
  ForkSafeMutex evaluating_;  ///< so that two plans never pack one weight twice
};

}  // namespace braid::engine
