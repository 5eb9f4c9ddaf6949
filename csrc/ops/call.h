#pragma once

#include <functional>
#include <string_view>

#include "ops/argument.h"
#include "support/compile_options.h"
#include "support/error.h"

namespace braid::ops {

/// What decides whether eager hands a convolution to oneDNN.
struct OneDnn {
  bool takes_float32 = true;
  bool takes_bfloat16 = false;
  bool takes_float16 = false;
  bool has_threads = true;
};

/// The state outside its arguments that an op's result depends on. A plan is guarded by all of it.
struct Modes {
  DType default_dtype = DType::Float32;
  bool grad_enabled = false;
  Rounding rounding = Rounding::None;
  OneDnn onednn;
};

/// One application of an op: every argument of its schema, defaults included.
struct Call {
  ir::Graph& graph;
  Modes modes;
  std::vector<Argument> arguments;
  std::vector<std::string_view> names;
  /// Gives the same value, and lets a backward pass take it from the forward call. The results of
  /// a costly op are kept without this.
  std::function<Value(Value)> keep = std::identity();

  /// The schema must have this argument.
  const Argument& operator[](int position) const;
  const Argument& operator[](std::string_view name) const;

  // For a lowering that serves several schemas, not all of which have the argument.
  bool has(std::string_view name) const;
  /// None if the schema lacks it.
  const Argument& optional(std::string_view name) const;
  /// False if it is None, or if the schema lacks it.
  bool flag(std::string_view name) const;

  const Tensor& self() const { return (*this)[0].tensor(); }
};

/// Whatever eager rejects must be refused, so that the original op runs and raises its own error.
template <typename... Args>
void require(bool holds, fmt::format_string<Args...> reason, Args&&... args) {
  if (!holds) unsupported(reason, std::forward<Args>(args)...);
}

inline void require_float(DType type) {
  require(ir::is_float(type), "{} is not a floating type", ir::name_of(type));
}

}  // namespace braid::ops
