#pragma once

#include <atomic>
#include <cstdint>

namespace braid {

/// A mutex that is free in a child process even if another thread held it at the fork. What it
/// guards must therefore be valid at every moment, as data that is replaced whole is.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<uint32_t> holder_ = 0;  ///< the generation of the holder's process, or 0
};

}  // namespace braid
