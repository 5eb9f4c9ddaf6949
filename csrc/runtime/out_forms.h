#pragma once

#include <ATen/core/function_schema.h>

#include "ops/entry.h"

namespace braid::runtime {

/// For a schema with `out=` arguments: the lowering of the op's plain form, which then stores its
/// results into them. Null if the plain form has no lowering.
const ops::Overload* out_form_of(const c10::FunctionSchema& schema);

}  // namespace braid::runtime
