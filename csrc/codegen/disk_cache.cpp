#include "codegen/disk_cache.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "codegen/host.h"
#include "codegen/instruction_set.h"
#include "codegen/jit/build_id.h"

// An entry is <directory>/kernels-<h>/<hash>.braid, where <h> is the hash's first digit. Each of
// those 16 shards has its share of the capacity, so a write looks at few files to stay within it.
// The file holds a checksum of the hash and the object file, and then the object file.

namespace braid::codegen {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kShardDigits = "0123456789abcdef";
constexpr std::string_view kSuffix = ".braid";
constexpr size_t kDigestBytes = 16;

std::string digest(std::string_view first, std::string_view second) {
  llvm::BLAKE3 hash;
  hash.update(fmt::format("{}:{}", first.size(), first));
  hash.update(second);
  return llvm::toHex(hash.final<kDigestBytes>(), /*LowerCase=*/true);
}

std::string shard_name(char digit) { return fmt::format("kernels-{}", digit); }

/// An open file or folder that only this user can write, or else nothing. Checking what is open,
/// rather than a path, leaves no moment at which it could be swapped.
class PrivateFile {
 public:
  PrivateFile(int folder, const std::string& name, int flags)
      : descriptor_(openat(folder, name.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0600)) {
    is_private_ = descriptor_ >= 0 && fstat(descriptor_, &status_) == 0 &&
                  status_.st_uid == geteuid() && (status_.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  }
  PrivateFile(const PrivateFile&) = delete;
  PrivateFile& operator=(const PrivateFile&) = delete;
  ~PrivateFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  explicit operator bool() const { return is_private_; }
  /// Calls that are given the descriptor of an unusable file fail.
  int descriptor() const { return is_private_ ? descriptor_ : -1; }
  int64_t size() const { return status_.st_size; }

  PrivateFile open(const std::string& name, int flags) const {
    return {descriptor(), name, flags | O_NOFOLLOW};
  }

 private:
  int descriptor_;
  struct stat status_{};
  bool is_private_;
};

PrivateFile open_directory(const fs::path& path) { return {AT_FDCWD, path, O_DIRECTORY}; }

void make_private_directories(const fs::path& path) {
  fs::path prefix;
  for (const fs::path& part : path) mkdir((prefix /= part).c_str(), 0700);
}

struct Entry {
  std::string name;
  int64_t bytes;
  std::pair<int64_t, int64_t> last_use;
};

/// Includes what writers left unfinished, and no file that is not Braid's.
std::vector<Entry> list_entries(const PrivateFile& shard) {
  std::vector<Entry> entries;
  DIR* listing = fdopendir(openat(shard.descriptor(), ".", O_DIRECTORY | O_CLOEXEC));
  if (listing == nullptr) return entries;
  while (const dirent* file = readdir(listing)) {
    struct stat status{};
    if (std::string_view(file->d_name).ends_with(kSuffix) &&
        fstatat(shard.descriptor(), file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      entries.push_back(
          {file->d_name, status.st_size, {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
    }
  }
  closedir(listing);
  return entries;
}

void evict(const PrivateFile& shard, int64_t capacity_bytes) {
  std::vector<Entry> entries = list_entries(shard);
  std::ranges::sort(entries, std::greater(), &Entry::last_use);
  int64_t bytes = 0;
  for (const Entry& entry : entries) {
    bytes += entry.bytes;
    if (bytes > capacity_bytes) unlinkat(shard.descriptor(), entry.name.c_str(), 0);
  }
}

/// Readers see the whole file or none of it.
void write_atomically(const PrivateFile& folder, const std::string& name, std::string_view bytes) {
  // The C library has a gettid only from glibc 2.30 on.
  const std::string draft = fmt::format("{}-{}", syscall(SYS_gettid), name);
  const PrivateFile file = folder.open(draft, O_WRONLY | O_CREAT | O_EXCL);
  const int at = folder.descriptor();
  if (::write(file.descriptor(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      renameat(at, draft.c_str(), at, name.c_str()) != 0) {
    unlinkat(at, draft.c_str(), 0);
  }
}

fs::path configured_directory() {
  if (const char* setting = std::getenv("TORCH_BRAID_CACHE_DIR")) {
    const std::string word = llvm::StringRef(setting).lower();
    return word == "off" || word == "0" ? "" : setting;
  }
  // XDG has relative paths ignored.
  const fs::path cache_home = llvm::StringRef(std::getenv("XDG_CACHE_HOME")).str();
  if (cache_home.is_absolute()) return cache_home / "torch-braid";
  const fs::path home = llvm::StringRef(std::getenv("HOME")).str();
  return home.is_absolute() ? home / ".cache" / "torch-braid" : "";
}

}  // namespace

DiskCache::DiskCache(fs::path directory, std::string identity, int64_t capacity_bytes)
    : directory_(std::move(directory)),
      identity_(std::move(identity)),
      capacity_bytes_(capacity_bytes) {}

DiskCache DiskCache::from_environment() {
  const std::string build = build_id();

  return {build.empty() ? "" : configured_directory(),
          fmt::format("{} {} {} {} {}", build, host_cpu_name(), instruction_set().cpu,
                      instruction_set().features, host_target().name)};
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  const std::string hash = digest(identity_, key);
  const PrivateFile file = open_directory(directory_)
                               .open(shard_name(hash[0]), O_DIRECTORY)
                               .open(hash + std::string(kSuffix), O_RDONLY);
  if (!file || file.size() < std::ssize(hash) || file.size() > capacity_bytes_) return std::nullopt;

  std::string bytes(file.size(), '\0');
  if (::read(file.descriptor(), bytes.data(), bytes.size()) != file.size()) return std::nullopt;
  std::string object_file = bytes.substr(hash.size());
  if (!bytes.starts_with(digest(hash, object_file))) return std::nullopt;
  futimens(file.descriptor(), nullptr);  // marks it as recently used
  return object_file;
}

void DiskCache::write(std::string_view key, std::string_view object_file) const {
  const std::string hash = digest(identity_, key);
  make_private_directories(directory_);
  const PrivateFile root = open_directory(directory_);
  mkdirat(root.descriptor(), shard_name(hash[0]).c_str(), 0700);
  const PrivateFile shard = root.open(shard_name(hash[0]), O_DIRECTORY);
  if (!shard) return;
  write_atomically(shard, hash + std::string(kSuffix),
                   digest(hash, object_file).append(object_file));
  evict(shard, capacity_bytes_ / std::ssize(kShardDigits));
}

DiskCache::Status DiskCache::status() const {
  Status status{.directory = directory_, .capacity_bytes = capacity_bytes_};
  const PrivateFile root = open_directory(directory_);
  if (directory_.empty()) {
    status.problem = "it is turned off";
  } else if (!root && access(directory_.c_str(), F_OK) == 0) {
    status.problem = "it is not a folder that only this user can write";
  }
  for (const char digit : kShardDigits) {
    for (const Entry& entry : list_entries(root.open(shard_name(digit), O_DIRECTORY))) {
      ++status.entries;
      status.bytes += entry.bytes;
    }
  }
  return status;
}

}  // namespace braid::codegen
