#include "codegen/kernels/micro_kernel.h"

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
class OuterEmitter : public StripEmitter {
 public:
  using StripEmitter::StripEmitter;

 protected:
  void accumulate(std::vector<Row>& rows, int64_t unroll) override {
    llvm::Value* step_stride = b_.CreateMul(panel_row_stride(), b_.index(way_.stored(way_.depth)));
    const Variable b_row(b_, panel(0));
    const int64_t parts = way_.depth / way_.terms;
    const auto step = [&](llvm::Value* k) {
      llvm::Value* stored = b_row.get();
      b_row.set(b_.advance(way_.stored_b, stored, step_stride));
      for (int64_t part = 0; part < parts; ++part) {
        const std::vector<Vec> b_vectors = load_panel_rows(stored, part);
        llvm::Value* first_term = b_.CreateAdd(k, b_.index(part * way_.terms));
        for (const Row& row : rows) {
          const Vec a = adder_.broadcast_a(b_.advance(way_.a, row.a, first_term));
          for (size_t j = 0; j < b_vectors.size(); ++j) adder_.add(row.totals[j], a, b_vectors[j]);
        }
      }
    };
    unroll = std::max<int64_t>(unroll / parts, 1);
    const int64_t unrolled = unroll * way_.depth;
    const int64_t prefetches = prefetches_in(unrolled);
    llvm::Value* prefetch_step =
        b_.CreateUDiv(b_.CreateMul(integer(offsetof(Arguments, prefetch_step)), b_.index(unrolled)),
                      b_.index(std::max<int64_t>(prefetches, 1)));
    sliver_stride_ = b_.CreateUDiv(integer(offsetof(Arguments, panel_stride)),
                                   b_.index(kernel_.width / kernel_.sliver));

    b_.repeat(integer(offsetof(Arguments, taps)), [&](llvm::Value* tap) {
      llvm::Value* begin = table_entry(offsetof(Arguments, tap_offsets), tap);
      const auto steps = [&](llvm::Value* k) {
        for (int64_t u = 0; u < unroll; ++u) {
          for (int64_t n = u; n < prefetches; n += unroll) prefetch_next_panel(prefetch_step);
          step(b_.CreateAdd(k, b_.index(u * way_.depth)));
        }
      };
      if (kernel_.stretch != 0 && kernel_.stretch % unrolled == 0) {
        // A stretch is so short that a loop for its rest is worth leaving out.
        b_.repeat(b_.index(kernel_.stretch / unrolled), [&](llvm::Value* i) {
          steps(b_.CreateAdd(begin, b_.CreateMul(i, b_.index(unrolled))));
        });
      } else {
        llvm::Value* run = integer(offsetof(Arguments, run));
        llvm::Value* unrolled_end = b_.CreateAdd(begin, b_.CreateAnd(run, -unrolled));
        b_.loop(begin, unrolled_end, unrolled, steps);
        if (unroll > 1) b_.loop(unrolled_end, b_.CreateAdd(begin, run), way_.depth, step);
      }
      end_tap(rows, tap);
    });
  }

  virtual void end_tap(const std::vector<Row>& /*rows*/, llvm::Value* /*tap*/) {}

 private:
  std::vector<Vec> load_panel_rows(llvm::Value* first, int64_t part) {
    std::vector<Vec> vectors;
    for (int64_t s = 0; s < kernel_.panels * kernel_.width / kernel_.sliver; ++s) {
      llvm::Value* row =
          b_.advance(way_.stored_b, first, b_.CreateMul(sliver_stride_, b_.index(s)));
      for (int64_t j = 0; j < kernel_.sliver; j += kernel_.lanes) {
        llvm::Value* address = b_.advance(way_.stored_b, row, way_.stored(j * way_.depth));
        vectors.push_back(adder_.load_part_of_b(address, part));
      }
      if (kernel_.lookahead != 0 && part == 0) look_ahead(row);
    }
    return vectors;
  }

  /// Enough, over so much depth, that the strips together miss no line of a panel.
  int64_t prefetches_in(int64_t depth) const {
    const int64_t bytes = ir::size_of(way_.stored_b, way_.stored(depth * kernel_.width));
    return kernel_.panels > 1 ? 0 : ceil_div(bytes, kernel_.least_strips * kCacheLine);
  }

  /// Spreads the fetch of the next panel, into L2, over the work on this one.
  void prefetch_next_panel(llvm::Value* step) {
    b_.prefetch(next_panel_.get(), Builder::Cache::L2);
    next_panel_.set(b_.advance(ir::DType::UInt8, next_panel_.get(), step));
  }

  void look_ahead(llvm::Value* row) {
    const int64_t bytes = ir::size_of(way_.stored_b, way_.stored(kernel_.sliver * way_.depth));
    for (int64_t at = 0; at < bytes; at += kCacheLine)
      b_.prefetch(b_.advance(ir::DType::UInt8, row, kernel_.lookahead + at), Builder::Cache::L1);
  }

  llvm::Value* sliver_stride_ = nullptr;
};

/// Each tap is a stretch of the depth, whose totals are scaled and added to sums in float32.
class StretchEmitter final : public OuterEmitter {
 public:
  using OuterEmitter::OuterEmitter;

 private:
  void accumulate(std::vector<Row>& rows, int64_t unroll) override {
    llvm::Constant* zeros = b_.constant(0.0, result_, kernel_.lanes);
    for (Row& row : rows) {
      row.scaled = stack_slot(b_, llvm::ArrayType::get(zeros->getType(), totals_in_row()));
      for (int64_t j = 0; j < totals_in_row(); ++j) set_sum(row, j, zeros);
    }
    OuterEmitter::accumulate(rows, unroll);
  }

  void end_tap(const std::vector<Row>& rows, llvm::Value* tap) override {
    for (int64_t j = 0; j < totals_in_row(); ++j) {
      llvm::Value* b_term = of_b(offsetof(Arguments, factors.b_terms), *kernel_.b_terms, tap, j);
      llvm::Value* b_scale =
          kernel_.b_scales ? of_b(offsetof(Arguments, factors.b_scales), *kernel_.b_scales, tap, j)
                           : nullptr;
      for (const Row& row : rows) {
        llvm::Value* a_scale = of_a(offsetof(Arguments, factors.a_scales), row, tap);
        llvm::Value* a_term = of_a(offsetof(Arguments, factors.a_terms), row, tap);
        llvm::Value* total = b_.cast({row.totals[j].get(), way_.sum}, result_).value;
        llvm::Value* start = b_scale != nullptr ? b_.CreateFMul(a_term, b_term)
                                                : b_.multiply_add(a_term, b_term, sum(row, j));
        llvm::Value* next = b_.multiply_add(a_scale, total, start);
        set_sum(row, j, b_scale != nullptr ? b_.multiply_add(b_scale, next, sum(row, j)) : next);
        row.totals[j].set(b_.constant(0.0, way_.sum, kernel_.lanes));
      }
    }
  }

  std::vector<llvm::Value*> results(const Row& row) override {
    std::vector<llvm::Value*> sums(totals_in_row());
    for (int64_t j = 0; j < totals_in_row(); ++j) sums[j] = sum(row, j);
    return sums;
  }

  /// The place of a tap's factor, among those of one row or sliver after another.
  llvm::Value* place(llvm::Value* owner, llvm::Value* tap) {
    return b_.CreateAdd(b_.CreateMul(owner, integer(offsetof(Arguments, taps))), tap);
  }

  llvm::Value* of_a(size_t table, const Row& row, llvm::Value* tap) {
    const Stream factor{result_, b_.advance(result_, pointer(table), place(row.number, tap))};
    return b_.widen(load(b_, factor, {}), kernel_.lanes).value;
  }

  llvm::Value* of_b(size_t table, ir::DType type, llvm::Value* tap, int64_t vector) {
    const int64_t column = vector * kernel_.lanes;
    llvm::Value* sliver = b_.CreateAdd(b_.CreateUDiv(first_column(), b_.index(kernel_.sliver)),
                                       b_.index(column / kernel_.sliver));
    llvm::Value* first = b_.CreateAdd(b_.CreateMul(place(sliver, tap), b_.index(kernel_.sliver)),
                                      b_.index(column % kernel_.sliver));
    const Stream factors{type, b_.advance(type, pointer(table), first)};
    return b_.cast(load(b_, factors, {static_cast<unsigned>(kernel_.lanes)}), result_).value;
  }

  // Volatile, so that the sums never compete with the totals for registers.
  llvm::Value* sum(const Row& row, int64_t j) {
    return b_.CreateLoad(vector_type(), b_.CreateConstGEP1_64(vector_type(), row.scaled, j), true);
  }
  void set_sum(const Row& row, int64_t j, llvm::Value* value) {
    b_.CreateStore(value, b_.CreateConstGEP1_64(vector_type(), row.scaled, j), true);
  }
  llvm::Type* vector_type() { return llvm::FixedVectorType::get(b_.getFloatTy(), kernel_.lanes); }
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

  void accumulate(std::vector<Row>& rows, int64_t /*unroll*/) override {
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

  void accumulate(std::vector<Row>& rows, int64_t /*unroll*/) override {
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

  std::vector<llvm::Value*> results(const Row& row) override {
    const std::vector<llvm::Value*> totals = StripEmitter::results(row);
    llvm::Value* sums = totals.size() > 1 ? llvm::concatenateVectors(b_, totals) : totals[0];
    for (auto count = static_cast<unsigned>(kernel_.width * kernel_.lanes / 2);
         count >= kernel_.width; count /= 2) {
      sums = b_.CreateFAdd(b_.pick(sums, 0, count, 2), b_.pick(sums, 1, count, 2));
    }
    return {sums};
  }
};

std::string key_part(const ir::MultiplyAdd* way) { return std::string(way->name); }
std::string key_part(std::optional<ir::DType> type) {
  return std::string(type ? ir::name_of(*type) : "none");
}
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
              case Outer:
                if (kernel.stretch != 0) return StretchEmitter(module, name, kernel).emit();
                return OuterEmitter(module, name, kernel).emit();
              case Depthwise: return DepthwiseEmitter(module, name, kernel).emit();
              case Dot: return DotEmitter(module, name, kernel).emit();
            }
          }};
}

}  // namespace braid::codegen
