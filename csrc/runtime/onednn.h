#pragma once

#include "ops/call.h"

namespace braid::runtime {

/// What eager would use oneDNN for, on this CPU and with the present settings.
ops::OneDnn current_onednn();

}  // namespace braid::runtime
