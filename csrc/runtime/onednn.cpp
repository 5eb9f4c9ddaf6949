#include "runtime/onednn.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace braid::runtime {
namespace {

/// Torch's C++ forms of these questions need oneDNN's own headers.
bool ask(const char* question) {
  const auto op = c10::Dispatcher::singleton().findSchema({question, ""});
  return op && op->typed<bool()>().call();
}

}  // namespace

ops::OneDnn current_onednn() {
  if (!at::hasMKLDNN() || !at::globalContext().userEnabledMkldnn()) return {.takes_float32 = false};
  return {.takes_bfloat16 = ask("mkldnn::_is_mkldnn_bf16_supported"),
          .takes_float16 = ask("mkldnn::_is_mkldnn_fp16_supported"),
          .has_threads = at::get_num_threads() > 1};
}

}  // namespace braid::runtime
