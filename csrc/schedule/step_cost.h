#pragma once

#include <optional>

#include "ir/sizes/binding.h"
#include "schedule/target.h"

namespace braid::schedule {

struct Schedule;
struct Step;

/// The least that a step asks of the machine.
struct Cost {
  /// Of its products, as the float32 operations that take as long. Other arithmetic is not counted.
  double flops = 0;
  double bytes = 0;                  ///< that it reads or writes, each once
  double weight_bytes = 0;           ///< the part of those that is constant
  std::optional<ir::DType> weights;  ///< how its products' right operands are stored

  Cost& operator+=(const Cost& other);
};

Cost cost_of(const Step& step, const Schedule& schedule, const Target& target,
             const ir::Binding& sizes);

}  // namespace braid::schedule
