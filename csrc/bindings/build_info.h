#pragma once

#include <map>
#include <string>
#include <vector>

#include <braid/braid.h>

// What the Python module asks of the layers that libbraid.so hides.
namespace braid {

struct BRAID_API HostInfo {
  std::string cpu;
  std::string target;
  bool native;  ///< whether the target's vectors fit the CPU's registers
  std::string llvm_version;
};

struct BRAID_API CacheInfo {
  std::string directory;
  std::string problem;  ///< why the disk cache is not used, or empty
  int64_t entries;
  int64_t bytes;
  int64_t capacity_bytes;
};

BRAID_API HostInfo host_info();

BRAID_API CacheInfo cache_info();

/// The lists of runtime::TableContents, by name.
BRAID_API std::map<std::string, std::vector<std::string>> table_contents();

/// See "support/interrupt.h".
BRAID_API void check_interrupts_with(bool (*is_interrupted)());

}  // namespace braid
