#pragma once

#include "engine/executable.h"
#include "schedule/schedule.h"

namespace braid::engine {

/// A schedule's steps as the kernels that a user sees.
struct KernelList {
  std::vector<KernelInfo> kernels;
  std::vector<std::vector<size_t>> by_launch;  ///< the kernels that each launch works on
  std::vector<size_t> by_step;                 ///< the kernel that each step is part of
};

/// Steps of a launch that stand for the same source ops, like a concatenation's pieces, are one
/// kernel. A step that stands for none, such as packing or padding, is part of the kernel that it
/// serves.
KernelList list_kernels(const schedule::Schedule& schedule,
                        const std::vector<std::string>& origin_names);

}  // namespace braid::engine
