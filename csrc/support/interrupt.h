#pragma once

#include <stdexcept>

namespace braid {

/// Planning was given up, because the host wants its thread back.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("planning was interrupted") {}
};

/// `is_interrupted` is asked now and then during planning, on the thread that made the call.
void set_interrupt_check(bool (*is_interrupted)());

/// Throws Interrupted if the host says so. Long work calls this between its steps.
void check_for_interrupt();

}  // namespace braid
