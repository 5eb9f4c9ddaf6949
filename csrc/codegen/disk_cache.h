#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace braid::codegen {

/// Object files in a folder that any number of processes share. Whatever goes wrong with the folder
/// or with an entry, the only effect is a miss. Entries are run as code, so a folder or file that
/// another user could have written is never read.
class DiskCache {
 public:
  static constexpr int64_t kDefaultCapacity = int64_t{256} << 20;

  /// Entries are found only under the `identity` that they were stored with. An empty `directory`
  /// turns the cache off.
  DiskCache(std::filesystem::path directory, std::string identity,
            int64_t capacity_bytes = kDefaultCapacity);

  /// The cache for this build of Braid on this CPU: in TORCH_BRAID_CACHE_DIR, or else in
  /// torch-braid under XDG_CACHE_HOME or ~/.cache. "off", "0" or an empty setting turns it off.
  static DiskCache from_environment();

  std::optional<std::string> read(std::string_view key) const;
  /// Evicts the least recently used entries to stay within the capacity.
  void write(std::string_view key, std::string_view object_file) const;

  struct Status {
    std::filesystem::path directory;
    std::string problem;  ///< why the cache is not used, or empty
    int64_t entries = 0;
    int64_t bytes = 0;
    int64_t capacity_bytes = 0;
  };
  Status status() const;

 private:
  std::filesystem::path directory_;
  std::string identity_;
  int64_t capacity_bytes_;
};

}  // namespace braid::codegen
