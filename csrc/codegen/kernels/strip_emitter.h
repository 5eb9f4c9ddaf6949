#pragma once

#include <cstddef>
#include <vector>

#include "codegen/kernels/micro_kernel.h"
#include "codegen/kernels/multiply_adder.h"

namespace braid::codegen {

/// What the forms of the micro-kernel share: the loops over panels and strips, and the way from a
/// strip's accumulators to memory.
class StripEmitter {
 public:
  StripEmitter(llvm::Module& module, const std::string& name, const schedule::MicroKernel& kernel);
  virtual ~StripEmitter() = default;

  void emit();

 protected:
  using Arguments = MicroKernelArguments;

  /// One row of the strip that is being computed.
  struct Row {
    llvm::Value* number;
    llvm::Value* a;
    std::vector<Variable> totals;
    llvm::Value* scaled = nullptr;  ///< on the stack: the sums of the stretches so far
  };

  /// By default each panel meets all the strips while it is in L1.
  virtual void emit_loops();
  virtual int64_t totals_in_row() const { return kernel_.panels * kernel_.width / kernel_.lanes; }
  virtual void accumulate(std::vector<Row>& rows, int64_t unroll) = 0;
  /// The vectors of a row of the result.
  virtual std::vector<llvm::Value*> results(const Row& row);

  void for_each_panel_group(llvm::function_ref<void()> body);
  void for_each_strip(
      llvm::function_ref<void(llvm::Value* first_row, int64_t rows, int64_t unroll)> body);
  void emit_strip(llvm::Value* first_row, int64_t count, int64_t unroll);

  // Arguments are loaded where they are needed, which leaves the registers to the inner loop.
  llvm::Value* integer(size_t offset) { return b_.integer_at(b_.argument(0), offset); }
  llvm::Value* pointer(size_t offset) { return b_.pointer_at(b_.argument(0), offset); }
  llvm::Value* table_entry(size_t table, llvm::Value* i);

  llvm::Value* first_column() { return b_.CreateMul(first_panel_, b_.index(kernel_.width)); }
  /// The start of a panel, counted from the first of this group.
  llvm::Value* panel(int64_t number);
  /// The elements from one row of a panel to the next.
  llvm::Value* panel_row_stride();
  /// How many lanes of one of the panels' vectors lie before the end of b.
  llvm::Value* columns_in(int64_t vector, int64_t lanes);
  Lanes lanes_of_c(int64_t vector, unsigned lanes);

  Builder b_;
  const schedule::MicroKernel& kernel_;
  const ir::MultiplyAdd& way_;
  ir::DType result_;
  MultiplyAdder adder_;
  Variable next_panel_;  ///< how far it has been prefetched

 private:
  using Strip = std::vector<std::vector<Vec>>;

  void add_to(Strip& strip, size_t matrix, size_t row_stride, llvm::Value* first_row,
              llvm::Value* column);
  void clamp(Strip& strip);
  void finish(Strip strip, llvm::Value* first_row);

  llvm::Value* first_panel_ = nullptr;
};

}  // namespace braid::codegen
