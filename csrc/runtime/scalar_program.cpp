#include "runtime/scalar_program.h"

#include <bit>
#include <cmath>

namespace braid::runtime {
namespace {

/// Compares floats by their bits, so that NaN equals itself and -0 differs from 0.
bool is_same_number(const c10::IValue& a, const c10::IValue& b) {
  if (a.isDouble())
    return b.isDouble() &&
           std::bit_cast<int64_t>(a.toDouble()) == std::bit_cast<int64_t>(b.toDouble());
  if (a.isInt()) return b.isInt() && a.toInt() == b.toInt();
  return b.isBool() && a.toBool() == b.toBool();
}

}  // namespace

ScalarProgram::Register ScalarProgram::add_constant(c10::IValue value) {
  return add({.constant = std::move(value)});
}

ScalarProgram::Register ScalarProgram::add_leaf(size_t leaf) { return add({.leaf = leaf}); }

ScalarProgram::Register ScalarProgram::add_operation(torch::jit::Operation operation,
                                                     std::vector<Register> operands) {
  return add({.operation = std::move(operation), .operands = std::move(operands)});
}

ScalarProgram::Register ScalarProgram::add(Step step) {
  steps_.push_back(std::move(step));
  return steps_.size() - 1;
}

void ScalarProgram::bound(Register number, double limit) {
  steps_[number].limit = std::min(steps_[number].limit, limit);
}

bool ScalarProgram::Step::accepts(const c10::IValue& value) const {
  if (expected) return is_same_number(*expected, value);
  if (std::isinf(limit)) return true;
  const double size =
      std::abs(value.isDouble() ? value.toDouble() : static_cast<double>(value.toInt()));
  return size <= limit || !std::isfinite(size);
}

bool ScalarProgram::replay(const std::vector<const c10::IValue*>& leaves,
                           std::vector<c10::IValue>& registers) const {
  // The registers double as the operations' stack: each result lands in its own place.
  registers.clear();
  for (const Step& step : steps_) {
    if (step.operation) {
      for (const Register operand : step.operands) registers.push_back(registers[operand]);
      try {
        step.operation(registers);
      } catch (const std::exception&) {
        return false;  // Planning this call finds the error again, and leaves it to the fallback.
      }
    } else {
      registers.push_back(step.leaf ? *leaves[*step.leaf] : step.constant);
    }
    if (!step.accepts(registers.back())) return false;
  }
  return true;
}

}  // namespace braid::runtime
