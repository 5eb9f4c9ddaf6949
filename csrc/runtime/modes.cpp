#include "runtime/modes.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "runtime/tensors.h"

namespace braid::runtime {
namespace {

using c10::DispatchKey;
using ops::require;

/// Torch's C++ forms of these questions need oneDNN's own headers.
bool ask(const char* question) {
  const auto op = c10::Dispatcher::singleton().findSchema({question, ""});
  return op && op->typed<bool()>().call();
}

/// What eager would use oneDNN for on this CPU.
ops::OneDnn onednn_in(const Modes& modes) {
  if (!at::hasMKLDNN() || !modes.is_onednn_enabled) return {.takes_float32 = false};
  return {.takes_bfloat16 = ask("mkldnn::_is_mkldnn_bf16_supported"),
          .takes_float16 = ask("mkldnn::_is_mkldnn_fp16_supported"),
          .has_threads = modes.threads > 1};
}

}  // namespace

Modes Modes::current() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  const c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  return {.included_keys = keys.included_,
          .excluded_keys = keys.excluded_,
          .float_mode = current_float_mode(),
          .threads = at::get_num_threads(),
          .default_dtype = c10::get_default_dtype_as_scalartype(),
          .autocast_dtype = keys.excluded_.has(DispatchKey::AutocastCPU)
                                ? c10::ScalarType::Undefined
                                : at::autocast::get_autocast_dtype(c10::kCPU),
          .is_in_parallel_region = at::in_parallel_region(),
          .is_onednn_enabled = at::globalContext().userEnabledMkldnn(),
          .is_inference_mode = autograd.get_inference_mode(),
          .is_grad_enabled = autograd.get_grad_mode()};
}

ops::Modes Modes::for_lowering(Rounding rounding) const {
  require(!included_keys.has(DispatchKey::Tracer), "torch.jit.trace is recording");
  require(!included_keys.has(DispatchKey::Python), "a dispatch mode is active");
  require((included_keys - c10::default_included_set).highestFunctionalityKey() ==
              DispatchKey::Undefined,
          "a function transform is active");
  return {.default_dtype = dtype_of(default_dtype),
          .grad_enabled = is_grad_enabled,
          .rounding = rounding,
          .onednn = onednn_in(*this)};
}

}  // namespace braid::runtime
