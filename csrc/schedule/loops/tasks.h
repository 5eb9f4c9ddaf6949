#pragma once

#include "ir/sizes/binding.h"
#include "schedule/nest.h"

// How a vectorised nest is shared among threads. All but the first function depend on a call's
// exact sizes, allocate nothing, and are cheap enough to run on every call.

namespace braid::schedule {

/// Taking a task from another thread moves a cache line, in about 150 cycles. That is 1% of this.
constexpr int64_t kTaskCycles = 16'000;

/// Makes the vector loop the columns, and the loop that a transposed access follows the last row
/// loop.
void arrange_for_tasks(Nest& nest);

/// The product of the extents of one kind of loop.
int64_t extent_of(const Nest& nest, Loop::Kind kind, const ir::Binding& sizes);

/// Roughly how many cycles one thread takes over the nest; 0 if it is empty.
int64_t estimate_cycles(const Nest& nest, const ir::Binding& sizes);

/// The rows and columns that a thread takes at a time.
struct TaskSize {
  int64_t rows = 1;
  int64_t columns = 1;
};

TaskSize task_size(const Nest& nest, const ir::Binding& sizes, int64_t threads);

}  // namespace braid::schedule
