#include "runtime/scalar_program.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/overloaded.h"

namespace braid::runtime {
namespace {

/// Compares floats by their bits, so that NaN equals itself and -0 differs from 0.
bool is_same_number(const c10::IValue& a, const c10::IValue& b) {
  if (a.isTensor()) return is_same_number(a.toTensor().item(), b.toTensor().item());
  if (a.isDouble())
    return b.isDouble() &&
           std::bit_cast<int64_t>(a.toDouble()) == std::bit_cast<int64_t>(b.toDouble());
  if (a.isInt()) return b.isInt() && a.toInt() == b.toInt();
  return b.isBool() && a.toBool() == b.toBool();
}

}  // namespace

ScalarProgram::Register ScalarProgram::add(Source source) {
  steps_.push_back({std::move(source)});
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

bool ScalarProgram::run(const std::vector<const c10::IValue*>& leaves, ir::Binding& sizes,
                        std::vector<c10::IValue>& registers) const {
  const auto push = [&](const c10::IValue& value) {
    registers.push_back(value);
    return true;
  };
  const Overloaded evaluate{
      push, [&](const Leaf& leaf) { return push(*leaves[leaf.index]); },
      [&](const ir::Size& size) { return push(sizes[size]); },
      [&](const Symbol& symbol) {
        return push(registers[symbol.source]) && sizes.bind_next(registers.back().toInt());
      },
      [&](const Operation& operation) {
        // The registers double as the operations' stack: each result lands in its own place.
        for (const Register operand : operation.operands) push(registers[operand]);
        try {
          operation.run(registers);
          return true;
        } catch (const std::exception&) {
          return false;  // Planning this call finds the error again, and leaves it to the fallback.
        }
      }};
  registers.clear();
  return std::ranges::all_of(steps_, [&](const Step& step) {
    return std::visit(evaluate, step.source) && step.accepts(registers.back());
  });
}

}  // namespace braid::runtime
