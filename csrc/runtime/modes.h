#pragma once

#include <c10/core/DispatchKeySet.h>
#include <c10/core/ScalarType.h>

#include "ops/call.h"
#include "support/float_mode.h"

namespace braid::runtime {

/// All that a plan may assume about the calling thread and torch's global settings.
struct Modes {
  static Modes current();

  bool operator==(const Modes&) const = default;

  /// How many threads the call may use.
  int available_threads() const { return is_in_parallel_region ? 1 : threads; }

  /// Throws Unsupported for a mode in which ops do more than compute, such as tracing or vmap.
  ops::Modes for_lowering(Rounding rounding) const;

  c10::DispatchKeySet included_keys;
  c10::DispatchKeySet excluded_keys;
  FloatMode float_mode;  ///< work on weights is done ahead, and in this mode
  int threads;
  c10::ScalarType default_dtype;
  c10::ScalarType autocast_dtype;  ///< Undefined if autocast is off
  bool is_in_parallel_region;
  bool is_onednn_enabled;
  bool is_inference_mode;
  bool is_grad_enabled;
};

}  // namespace braid::runtime
