#include "codegen/kernels/micro_kernel.h"

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>

#include "codegen/kernels/strip_emitter.h"
#include "support/arithmetic.h"
#include "support/fields.h"

namespace braid::codegen {
namespace {

using schedule::kCacheLine;
using schedule::MicroKernel;

//                       b: one row of a panel
//                     +-------+-------+
//   a: one element    | total | total |      for each group of panels:
//   of each row,      | total | total |        for each strip of rows:
//   broadcast         |  ...  |  ...  |          for each tap, for each k:  total += a * b
//                     +-------+-------+          c = total + addend
class OuterEmitter final : public StripEmitter {
 public:
  using StripEmitter::StripEmitter;

 private:
  void accumulate(const std::vector<Row>& rows, int64_t unroll) override {
    llvm::Value* row_stride = b_.CreateMul(panel_row_stride(), b_.index(way_.terms));
    llvm::Value* panel_stride = integer(offsetof(Arguments, panel_stride));
    const Variable b_row(b_, panel(0));
    const auto step = [&](llvm::Value* k) {
      const std::vector<Vec> b_vectors = load_panel_rows(b_row.get(), panel_stride);
      b_row.set(b_.advance(way_.stored_b, b_row.get(), row_stride));
      for (const Row& row : rows) {
        const Vec a = adder_.broadcast_a(b_.advance(way_.a, row.a, k));
        for (size_t j = 0; j < b_vectors.size(); ++j) adder_.add(row.totals[j], a, b_vectors[j]);
      }
    };

    const int64_t unrolled = unroll * way_.terms;
    const int64_t prefetches = prefetches_in(unrolled);
    llvm::Value* prefetch_step =
        b_.CreateUDiv(b_.CreateMul(integer(offsetof(Arguments, prefetch_step)), b_.index(unrolled)),
                      b_.index(std::max<int64_t>(prefetches, 1)));

    b_.repeat(integer(offsetof(Arguments, taps)), [&](llvm::Value* tap) {
      llvm::Value* begin = table_entry(offsetof(Arguments, tap_offsets), tap);
      llvm::Value* run = integer(offsetof(Arguments, run));
      llvm::Value* unrolled_end = b_.CreateAdd(begin, b_.CreateAnd(run, -unrolled));
      b_.loop(begin, unrolled_end, unrolled, [&](llvm::Value* k) {
        for (int64_t u = 0; u < unroll; ++u) {
          for (int64_t n = u; n < prefetches; n += unroll) prefetch_next_panel(prefetch_step);
          step(b_.CreateAdd(k, b_.index(u * way_.terms)));
        }
      });
      if (unroll > 1) b_.loop(unrolled_end, b_.CreateAdd(begin, run), way_.terms, step);
    });
  }

  std::vector<Vec> load_panel_rows(llvm::Value* first, llvm::Value* panel_stride) {
    std::vector<Vec> vectors;
    for (int64_t p = 0; p < kernel_.panels; ++p) {
      llvm::Value* row = b_.advance(way_.stored_b, first, b_.CreateMul(panel_stride, b_.index(p)));
      for (int64_t j = 0; j < kernel_.width; j += kernel_.lanes)
        vectors.push_back(adder_.load_b(b_.advance(way_.stored_b, row, j * way_.terms)));
      if (kernel_.lookahead != 0) look_ahead(row);
    }
    return vectors;
  }

  /// Enough, over so much depth, that the strips together miss no line of a panel.
  int64_t prefetches_in(int64_t depth) const {
    const int64_t bytes = ir::size_of(way_.stored_b, depth * kernel_.width);
    return kernel_.panels > 1 ? 0 : ceil_div(bytes, kernel_.least_strips * kCacheLine);
  }

  /// Spreads the fetch of the next panel, into L2, over the work on this one.
  void prefetch_next_panel(llvm::Value* step) {
    b_.prefetch(next_panel_.get(), Builder::Cache::L2);
    next_panel_.set(b_.advance(ir::DType::UInt8, next_panel_.get(), step));
  }

  void look_ahead(llvm::Value* row) {
    const int64_t bytes = ir::size_of(way_.stored_b, kernel_.width * way_.terms);
    for (int64_t at = 0; at < bytes; at += kCacheLine)
      b_.prefetch(b_.advance(ir::DType::UInt8, row, kernel_.lookahead + at), Builder::Cache::L1);
  }
};

/// The lanes of a run along the columns too, and shuffles mix the channels of a small group.
class DepthwiseEmitter final : public StripEmitter {
 public:
  using StripEmitter::StripEmitter;

 private:
  /// The panels run through a as well, so they go inside, along its memory.
  void emit_loops() override {
    for_each_strip([&](llvm::Value* row, int64_t rows, int64_t /*unroll*/) {
      for_each_panel_group([&] { emit_strip(row, rows, 1); });
    });
  }

  void accumulate(const std::vector<Row>& rows, int64_t /*unroll*/) override {
    llvm::Value* row_stride = panel_row_stride();
    const Variable b_row(b_, panel(0));
    b_.repeat(integer(offsetof(Arguments, taps)), [&](llvm::Value* tap) {
      llvm::Value* first_channel =
          b_.CreateAdd(table_entry(offsetof(Arguments, tap_offsets), tap), first_column());
      std::vector<Vec> b_vectors;
      for (int64_t j = 0; j < kernel_.members * kernel_.width; j += kernel_.lanes)
        b_vectors.push_back(adder_.load_b(b_.advance(way_.stored_b, b_row.get(), j)));
      b_row.set(b_.advance(way_.stored_b, b_row.get(), row_stride));
      for (const Row& row : rows)
        multiply_channels(row.totals, b_.advance(way_.a, row.a, first_channel), b_vectors);
    });
  }

  void multiply_channels(const std::vector<Variable>& totals, llvm::Value* a,
                         const std::vector<Vec>& b_vectors) {
    for (int64_t j = 0; j < std::ssize(totals); ++j) {
      const Vec channels = adder_.load_a(b_.advance(way_.a, a, j * kernel_.lanes));
      for (int64_t member = 0; member < kernel_.members; ++member)
        adder_.add(totals[j], spread(channels, member), b_vectors[member * totals.size() + j]);
    }
  }

  /// Each group of lanes, filled with one of its members.
  Vec spread(Vec channels, int64_t member) {
    llvm::SmallVector<int> mask;
    for (int64_t lane = 0; lane < kernel_.lanes; ++lane)
      mask.push_back(static_cast<int>(round_down(lane, kernel_.members) + member));
    return {b_.CreateShuffleVector(channels.value, mask), channels.dtype};
  }
};

/// The lanes run along k. Each element of c has an accumulator, whose lanes are summed at the end.
class DotEmitter final : public StripEmitter {
 public:
  using StripEmitter::StripEmitter;

 private:
  int64_t totals_in_row() const override { return kernel_.width; }

  void accumulate(const std::vector<Row>& rows, int64_t /*unroll*/) override {
    std::vector<llvm::Value*> b_columns;
    for (int64_t j = 0; j < kernel_.width; ++j) {
      llvm::Value* column = b_.min(b_.CreateAdd(first_column(), b_.index(j)),
                                   integer(offsetof(Arguments, last_column)));
      llvm::Value* offset = b_.CreateMul(column, integer(offsetof(Arguments, b_stride)));
      b_columns.push_back(b_.advance(way_.stored_b, pointer(offsetof(Arguments, b)), offset));
    }
    const auto step = [&](llvm::Value* k, llvm::Value* active) {
      std::vector<Vec> a_vectors;
      a_vectors.reserve(rows.size());
      for (const Row& row : rows)
        a_vectors.push_back(adder_.load_a(b_.advance(way_.a, row.a, k), active));
      for (size_t j = 0; j < b_columns.size(); ++j) {
        const Vec b_vector = adder_.load_b(b_.advance(way_.stored_b, b_columns[j], k), active);
        for (size_t i = 0; i < rows.size(); ++i)
          adder_.add(rows[i].totals[j], a_vectors[i], b_vector);
      }
    };
    llvm::Value* run = integer(offsetof(Arguments, run));
    llvm::Value* whole = b_.CreateAnd(run, -kernel_.lanes);
    b_.loop(b_.index(0), whole, kernel_.lanes, [&](llvm::Value* k) { step(k, nullptr); });
    b_.branch(b_.CreateICmpNE(whole, run), [&] { step(whole, b_.CreateSub(run, whole)); });
  }

  std::vector<llvm::Value*> results(std::vector<llvm::Value*> totals) override {
    llvm::Value* sums = totals.size() > 1 ? llvm::concatenateVectors(b_, totals) : totals[0];
    for (auto count = static_cast<unsigned>(kernel_.width * kernel_.lanes / 2);
         count >= kernel_.width; count /= 2) {
      sums = b_.CreateFAdd(b_.pick(sums, 0, count, 2), b_.pick(sums, 1, count, 2));
    }
    return {sums};
  }
};

std::string key_part(const ir::MultiplyAdd* way) { return std::string(way->name); }
std::string key_part(auto number) { return std::to_string(static_cast<int64_t>(number)); }

std::string key_of(const MicroKernel& kernel) {
  return std::apply(
      [](const auto&... field) { return ("micro-kernel" + ... + (" " + key_part(field))); },
      fields_of(kernel));
}

}  // namespace

Source micro_kernel(const MicroKernel& kernel) {
  return {key_of(kernel), [kernel](llvm::Module& module, const std::string& name) {
            using enum ir::ProductLayout::Form;
            switch (kernel.form) {
              case Outer: return OuterEmitter(module, name, kernel).emit();
              case Depthwise: return DepthwiseEmitter(module, name, kernel).emit();
              case Dot: return DotEmitter(module, name, kernel).emit();
            }
          }};
}

}  // namespace braid::codegen
