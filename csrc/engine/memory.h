#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace braid::engine {

/// Uninitialised memory on a cache line's boundary, in huge pages if it is large enough. Throws
/// std::bad_alloc.
std::shared_ptr<std::byte> allocate(int64_t bytes);

/// The calling thread's working memory, which every plan shares, so that a warm call allocates
/// nothing and finds its pages mapped. It is valid until the thread asks again.
std::byte* workspace(int64_t bytes);

/// Maps so much of the calling thread's working memory now, and keeps it for good.
void reserve_workspace(int64_t bytes);

}  // namespace braid::engine
