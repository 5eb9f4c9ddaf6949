#include "codegen/kernels/strip_emitter.h"

namespace braid::codegen {
namespace {

using Variant = schedule::MicroKernel::Variant;

// Several panels already make the loop's body long.
constexpr int64_t kFewRowsUnroll = 2;

}  // namespace

StripEmitter::StripEmitter(llvm::Module& module, const std::string& name,
                           const schedule::MicroKernel& kernel)
    : b_(module, name, 1),
      kernel_(kernel),
      way_(*kernel.multiply_add),
      result_(kernel.result_type()),
      adder_(b_, way_, static_cast<unsigned>(kernel.lanes)),
      next_panel_(b_, b_.argument(0)) {}

void StripEmitter::emit() {
  emit_loops();
  b_.CreateRet(b_.getInt32(0));
}

void StripEmitter::emit_loops() {
  for_each_panel_group([&] {
    for_each_strip(
        [&](llvm::Value* row, int64_t rows, int64_t unroll) { emit_strip(row, rows, unroll); });
  });
}

llvm::Value* StripEmitter::table_entry(size_t table, llvm::Value* i) {
  return b_.CreateLoad(b_.getInt64Ty(), b_.advance(ir::DType::Int64, pointer(table), i));
}

llvm::Value* StripEmitter::panel(int64_t number) {
  llvm::Value* elements = b_.CreateMul(b_.CreateAdd(first_panel_, b_.index(number)),
                                       integer(offsetof(Arguments, panel_stride)));
  return b_.advance(way_.stored_b, pointer(offsetof(Arguments, b)), elements);
}

llvm::Value* StripEmitter::panel_row_stride() {
  return kernel_.packed ? b_.index(kernel_.sliver) : integer(offsetof(Arguments, b_stride));
}

llvm::Value* StripEmitter::columns_in(int64_t vector, int64_t lanes) {
  llvm::Value* left = b_.CreateSub(integer(offsetof(Arguments, last_column)), first_column());
  left = b_.CreateAdd(left, b_.index(1 - vector * lanes));
  return b_.min(b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, left, b_.index(0)),
                b_.index(lanes));
}

Lanes StripEmitter::lanes_of_c(int64_t vector, unsigned lanes) {
  return {lanes, kernel_.has_ragged_c ? columns_in(vector, lanes) : nullptr};
}

void StripEmitter::for_each_panel_group(llvm::function_ref<void()> body) {
  llvm::Value* groups = integer(offsetof(Arguments, panel_groups));
  b_.repeat(groups, [&](llvm::Value* group) {
    first_panel_ = b_.CreateMul(group, b_.index(kernel_.panels));
    llvm::Value* is_last = b_.CreateICmpEQ(b_.CreateAdd(group, b_.index(1)), groups);
    next_panel_.set(
        b_.CreateSelect(is_last, pointer(offsetof(Arguments, next_b)), panel(kernel_.panels)));
    body();
  });
}

void StripEmitter::for_each_strip(
    llvm::function_ref<void(llvm::Value* first_row, int64_t rows, int64_t unroll)> body) {
  if (kernel_.variant == Variant::FewRows) {
    body(b_.index(0), kernel_.rows, kFewRowsUnroll);
    return;
  }
  llvm::Value* rows = integer(offsetof(Arguments, rows));
  llvm::Value* rest = b_.CreateURem(rows, b_.index(kernel_.rows));
  llvm::Value* whole = b_.CreateSub(rows, rest);
  b_.loop(b_.index(0), whole, kernel_.rows,
          [&](llvm::Value* row) { body(row, kernel_.rows, schedule::kDepthUnroll); });
  for (int64_t count = 1; count < kernel_.rows; ++count) {
    b_.branch(b_.CreateICmpEQ(rest, b_.index(count)), [&] { body(whole, count, 1); });
  }
}

std::vector<llvm::Value*> StripEmitter::results(const Row& row) {
  std::vector<llvm::Value*> totals;
  totals.reserve(row.totals.size());
  for (const Variable& total : row.totals) totals.push_back(total.get());
  return totals;
}

void StripEmitter::emit_strip(llvm::Value* first_row, int64_t count, int64_t unroll) {
  std::vector<Row> rows(count);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < totals_in_row(); ++j)
      rows[i].totals.emplace_back(b_, b_.constant(0.0, way_.sum, kernel_.lanes));
    rows[i].number = b_.CreateAdd(first_row, b_.index(i));
    llvm::Value* offset = table_entry(offsetof(Arguments, row_offsets), rows[i].number);
    rows[i].a = b_.advance(way_.a, pointer(offsetof(Arguments, a)), offset);
  }
  accumulate(rows, unroll);

  Strip strip(count);
  for (int64_t i = 0; i < count; ++i) {
    for (llvm::Value* vector : results(rows[i])) strip[i].push_back({vector, result_});
  }
  finish(std::move(strip), first_row);
}

/// Adds a matrix, given by the arguments that hold its address and its row stride, to the strip.
void StripEmitter::add_to(Strip& strip, size_t matrix, size_t row_stride, llvm::Value* first_row,
                          llvm::Value* column) {
  llvm::Value* stride = integer(row_stride);
  llvm::Value* start =
      b_.advance(result_, pointer(matrix), b_.CreateAdd(b_.CreateMul(first_row, stride), column));
  for (std::vector<Vec>& row : strip) {
    for (int64_t j = 0; j < std::ssize(row); ++j) {
      const Stream term{result_, b_.advance(result_, start, j * kernel_.lanes)};
      row[j] = b_.apply(ir::Op::Add, {row[j], load(b_, term, lanes_of_c(j, row[j].lanes()))});
    }
    start = b_.advance(result_, start, stride);
  }
}

/// A NaN fails both comparisons, and so stays.
void StripEmitter::clamp(Strip& strip) {
  llvm::Value* bounds = pointer(offsetof(Arguments, finish.bounds));
  const auto bound = [&](int64_t which) {
    const Vec number = load(b_, {result_, b_.advance(result_, bounds, which)}, {});
    return b_.widen(number, strip[0][0].lanes()).value;
  };
  llvm::Value* least = bound(0);
  llvm::Value* greatest = bound(1);
  for (std::vector<Vec>& row : strip) {
    for (Vec& x : row) {
      x.value = b_.CreateSelect(b_.CreateFCmpOLT(x.value, least), least, x.value);
      x.value = b_.CreateSelect(b_.CreateFCmpOLT(greatest, x.value), greatest, x.value);
    }
  }
}

void StripEmitter::finish(Strip strip, llvm::Value* first_row) {
  add_to(strip, offsetof(Arguments, addend), offsetof(Arguments, addend_row_stride), first_row,
         b_.CreateMul(first_column(), integer(offsetof(Arguments, addend_column_stride))));
  const bool adds_residual = kernel_.variant == Variant::FinishingWithResidual;
  const bool finishes = adds_residual || kernel_.variant == Variant::Finishing;
  if (adds_residual) {
    add_to(strip, offsetof(Arguments, finish.residual), offsetof(Arguments, finish.residual_stride),
           first_row, first_column());
  }
  if (finishes) clamp(strip);

  llvm::Value* c = b_.advance(result_, pointer(offsetof(Arguments, c)), first_column());
  llvm::Value* c_stride = integer(offsetof(Arguments, c_stride));
  llvm::Value* c_offsets = pointer(offsetof(Arguments, finish.row_offsets));
  for (int64_t i = 0; i < std::ssize(strip); ++i) {
    llvm::Value* row = b_.CreateAdd(first_row, b_.index(i));
    llvm::Value* offset =
        finishes ? b_.CreateLoad(b_.getInt64Ty(), b_.advance(ir::DType::Int64, c_offsets, row))
                 : b_.CreateMul(row, c_stride);
    llvm::Value* start = b_.advance(result_, c, offset);
    for (int64_t j = 0; j < std::ssize(strip[i]); ++j) {
      store(b_, {result_, b_.advance(result_, start, j * kernel_.lanes)}, strip[i][j],
            lanes_of_c(j, strip[i][j].lanes()));
    }
  }
}

}  // namespace braid::codegen
