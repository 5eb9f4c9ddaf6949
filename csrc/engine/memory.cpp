#include "engine/memory.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include <sys/mman.h>

#include "schedule/target.h"
#include "support/arithmetic.h"

namespace braid::engine {
namespace {

using schedule::kCacheLine;

constexpr int64_t kHugePage = 2 << 20;

// A large workspace is given up once this many calls in a row have needed a small part of it.
constexpr int64_t kModestBytes = 32 << 20;
constexpr int kPatience = 256;

struct Workspace {
  std::shared_ptr<std::byte> memory;
  int64_t capacity = 0;
  int64_t reserved = 0;  ///< bytes whose pages are always mapped
  int oversized_calls = 0;
};

thread_local Workspace thread_workspace;

std::shared_ptr<std::byte> map_huge_pages(int64_t bytes) {
  size_t length = round_up(bytes, kHugePage) + kHugePage;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const auto unmap = [mapping, length](std::byte* /*start*/) { munmap(mapping, length); };

  void* start = mapping;
  std::align(kHugePage, bytes, start, length);
  madvise(start, round_up(bytes, kHugePage), MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), unmap};
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  if (bytes >= kHugePage / 2) return map_huge_pages(bytes);
  void* memory = std::aligned_alloc(kCacheLine, round_up(bytes + 1, kCacheLine));
  if (memory == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(memory), std::free};
}

std::byte* workspace(int64_t bytes) {
  Workspace& current = thread_workspace;
  bytes = std::max(bytes, current.reserved);
  const bool oversized = current.capacity > kModestBytes && current.capacity > 4 * bytes;
  current.oversized_calls = oversized ? current.oversized_calls + 1 : 0;
  if (bytes > current.capacity || current.oversized_calls > kPatience) {
    // Sizes that creep upwards, as a decoder's do, would otherwise map new memory on every call.
    const int64_t capacity = current.capacity > 0 ? bytes + bytes / 2 : bytes;
    current = {.reserved = current.reserved};
    current.memory = allocate(capacity);
    current.capacity = capacity;
    std::fill_n(current.memory.get(), current.reserved, std::byte{0});
  }
  return current.memory.get();
}

void reserve_workspace(int64_t bytes) {
  const int64_t mapped = thread_workspace.reserved;
  if (bytes <= mapped) return;
  std::fill_n(workspace(bytes) + mapped, bytes - mapped, std::byte{0});
  thread_workspace.reserved = bytes;
}

}  // namespace braid::engine
