#pragma once

#include <braid/options.h>

namespace braid {

/// What happens to each float32 tensor that an op computes. Saved files hold these numbers.
enum class Rounding : uint8_t {
  None = 0,
  Float16 = 1,
  SaturatedFloat16 = 2,  ///< what would overflow becomes the largest finite float16
};

/// The options that outlive partitioning. A group keeps them, and passes them down whole.
struct CompileOptions {
  BRAID_COMPILE_OPTIONS(BRAID_OPTION_FIELD)
  Rounding rounding = Rounding::None;  ///< no public option sets this; torch_glow does
};

}  // namespace braid
