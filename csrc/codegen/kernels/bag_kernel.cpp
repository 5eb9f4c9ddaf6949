#include "codegen/kernels/bag_kernel.h"

#include <fmt/format.h>

#include "codegen/kernels/memory.h"
#include "schedule/target.h"

//   for each bag:  for each block of columns:  for each index:  totals += factor * row
//                                              store the totals

namespace braid::codegen {
namespace {

using ir::DType;

constexpr int64_t kVectorsInABlock = 8;  // half of the fewest registers that a target has
constexpr int64_t kIndicesAhead = 16;    // so many rows take about as long as a trip to memory

class BagEmitter {
 public:
  BagEmitter(llvm::Module& module, const std::string& name, const BagKernel& kernel)
      : b_(module, name, 1), kernel_(kernel), sum_type_(ir::compute_type(kernel.table_type)) {}

  void emit() {
    const int64_t block = kVectorsInABlock * kernel_.lanes;
    const int64_t rest = kernel_.columns % block;
    llvm::Value* whole = b_.index(kernel_.columns - rest);
    b_.repeat(integer(offsetof(BagArguments, bags)), [&](llvm::Value* bag) {
      if (kernel_.columns >= block)
        b_.loop(b_.index(0), whole, block, [&](llvm::Value* first) { sum(bag, first, block); });
      if (rest > 0) sum(bag, whole, rest);
    });
    b_.CreateRet(b_.getInt32(0));
  }

 private:
  llvm::Value* integer(size_t field) { return b_.integer_at(b_.argument(0), field); }
  Stream element(size_t array, DType type, llvm::Value* i) {
    return {type, b_.advance(type, b_.pointer_at(b_.argument(0), array), i)};
  }
  llvm::Value* entry(size_t array, llvm::Value* i) {
    return b_.CreateLoad(b_.getInt64Ty(), element(array, DType::Int64, i).address);
  }
  Stream shifted(const Stream& stream, int64_t elements) {
    return {stream.dtype, b_.advance(stream.dtype, stream.address, elements)};
  }

  Stream row(llvm::Value* i, llvm::Value* first_column) {
    llvm::Value* start = b_.CreateMul(entry(offsetof(BagArguments, indices), i),
                                      integer(offsetof(BagArguments, row_stride)));
    return element(offsetof(BagArguments, table), kernel_.table_type,
                   b_.CreateAdd(start, first_column));
  }

  void prefetch(llvm::Value* i, llvm::Value* first_column, int64_t columns) {
    llvm::Value* ahead = b_.CreateAdd(i, b_.index(kIndicesAhead));
    const Stream later =
        row(b_.min(ahead, integer(offsetof(BagArguments, last_index))), first_column);
    const int64_t line = schedule::kCacheLine / ir::size_of(kernel_.table_type);
    // A row need not start on a line, so its last element may lie on one more.
    for (int64_t column = 0; column < columns + line - 1; column += line)
      b_.prefetch(shifted(later, std::min(column, columns - 1)).address, Builder::Cache::L1);
  }

  void sum(llvm::Value* bag, llvm::Value* first_column, int64_t columns) {
    const auto count = static_cast<unsigned>(kernel_.lanes);
    std::vector<Lanes> lanes;
    std::vector<Variable> totals;
    for (int64_t left = columns; left > 0; left -= count) {
      lanes.push_back({count, left < count ? b_.index(left) : nullptr});
      totals.emplace_back(b_, b_.constant(0.0, sum_type_, count));
    }

    b_.loop(entry(offsetof(BagArguments, starts), bag), entry(offsetof(BagArguments, ends), bag), 1,
            [&](llvm::Value* i) {
              prefetch(i, first_column, columns);
              const Stream terms = row(i, first_column);
              llvm::Value* factor = b_.constant(1.0, sum_type_, count);
              if (kernel_.has_factors) {
                const Stream own = element(offsetof(BagArguments, factors), sum_type_, i);
                factor = b_.widen(load(b_, own, {}), count).value;
              }
              for (int64_t j = 0; j < std::ssize(totals); ++j) {
                const Vec term = b_.cast(load(b_, shifted(terms, j * count), lanes[j]), sum_type_);
                totals[j].set(b_.multiply_add(factor, term.value, totals[j].get()));
              }
            });

    llvm::Value* start = b_.CreateAdd(b_.CreateMul(bag, b_.index(kernel_.columns)), first_column);
    const Stream sums = element(offsetof(BagArguments, sums), sum_type_, start);
    for (int64_t j = 0; j < std::ssize(totals); ++j)
      store(b_, shifted(sums, j * count), {totals[j].get(), sum_type_}, lanes[j]);
  }

  Builder b_;
  const BagKernel& kernel_;
  DType sum_type_;
};

}  // namespace

Source bag_kernel(const BagKernel& kernel) {
  return {fmt::format("bags of {}[{}] lanes={} factors={}", ir::name_of(kernel.table_type),
                      kernel.columns, kernel.lanes, kernel.has_factors),
          [kernel](llvm::Module& module, const std::string& name) {
            BagEmitter(module, name, kernel).emit();
          }};
}

}  // namespace braid::codegen
