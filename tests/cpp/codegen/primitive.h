#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "codegen/jit.h"
#include "ir/dtype.h"
#include "ir/op.h"
#include "support/arithmetic.h"

namespace braid::codegen {

template <typename T>
inline constexpr ir::DType kDType = [] {
  using enum ir::DType;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? Float32 : Float64;
  if (std::is_unsigned_v<T>) return UInt8;
  return sizeof(T) == 1 ? Int8 : sizeof(T) == 2 ? Int16 : sizeof(T) == 4 ? Int32 : Int64;
}();

/// A loop that applies one primitive to arrays. Bools are bytes, and halves are their bits.
Source primitive_source(ir::Op op, ir::DType result, const std::vector<ir::DType>& operands,
                        unsigned lanes);

/// That loop, compiled.
class Primitive {
 public:
  Primitive(ir::Op op, ir::DType result, const std::vector<ir::DType>& operands, unsigned lanes = 8)
      : code_(compile(std::vector{primitive_source(op, result, operands, lanes)}, 1)[0]),
        lanes_(lanes) {}

  template <typename Result, typename... Operands>
  std::vector<Result> run(std::vector<Operands>... operands) {
    const size_t size = std::max({operands.size()...});
    const int64_t padded = round_up(static_cast<int64_t>(size), lanes_);
    (operands.resize(padded), ...);
    std::vector<Result> results(padded);
    faults_.assign(padded, 0);
    const std::vector<const void*> arrays = {results.data(), faults_.data(), operands.data()...};
    reinterpret_cast<void (*)(const void* const*, int64_t)>(code_->entry())(arrays.data(), padded);
    results.resize(size);
    faults_.resize(size);
    return results;
  }

  /// Each element's ir::Fault in the last run.
  const std::vector<uint8_t>& faults() const { return faults_; }

 private:
  std::shared_ptr<const MachineCode> code_;
  unsigned lanes_;
  std::vector<uint8_t> faults_;
};

/// Every pairing of the values, as two arrays.
template <typename T>
std::pair<std::vector<T>, std::vector<T>> all_pairs(const std::vector<T>& values) {
  std::pair<std::vector<T>, std::vector<T>> pairs;
  for (const T first : values) {
    pairs.first.insert(pairs.first.end(), values.size(), first);
    pairs.second.insert(pairs.second.end(), values.begin(), values.end());
  }
  return pairs;
}

}  // namespace braid::codegen
