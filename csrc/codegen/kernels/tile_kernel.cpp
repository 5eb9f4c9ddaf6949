#include "codegen/kernels/tile_kernel.h"

#include <cstddef>

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>

#include "codegen/kernels/memory.h"
#include "schedule/target.h"
#include "support/arithmetic.h"

//                       b: one row of a panel, `vectors` registers
//                     +-------+-------+
//   a: one element    | acc   | acc   |      for each group of panels:
//   of each row,      | acc   | acc   |        for each strip of rows:
//   broadcast         |  ...  |  ...  |          for each tap, for each k:  acc += a * b
//                     +-------+-------+          c = acc + addend
//
// In the Depthwise form a's lanes run along the columns too, and shuffles mix the channels of a
// small group. In the Dot form the lanes run along k, there is an accumulator for each element of
// c, and its lanes are summed at the end.

namespace braid::codegen {
namespace {

using Form = ir::ProductLayout::Form;
using Grid = std::vector<std::vector<Variable>>;  // accumulators, by row

using Strip = std::vector<std::vector<Vec>>;

constexpr int64_t kUnroll = 4;

class TileEmitter {
 public:
  TileEmitter(llvm::Module& module, const std::string& name, const TileKernel& kernel)
      : b_(module, name, 1),
        kernel_(kernel),
        lanes_{static_cast<unsigned>(kernel.lanes)},
        prefetch_(b_, b_.argument(0)) {}

  void emit() {
    if (kernel_.form == Form::Depthwise) {
      // Here the panels run through a as well, so they go inside, along its memory.
      for_each_strip([&](llvm::Value* row, int64_t rows, int64_t /*unroll*/) {
        for_each_panel_group([&] { emit_strip(row, rows, 1); });
      });
    } else {
      for_each_panel_group([&] {
        for_each_strip(
            [&](llvm::Value* row, int64_t rows, int64_t unroll) { emit_strip(row, rows, unroll); });
      });
    }
    b_.CreateRet(b_.getInt32(0));
  }

 private:
  // Arguments are loaded where they are needed, which leaves the registers to the inner loop.
  llvm::Value* integer(size_t offset) { return b_.integer_at(b_.argument(0), offset); }
  llvm::Value* pointer(size_t offset) { return b_.pointer_at(b_.argument(0), offset); }
  llvm::Value* table_entry(llvm::Value* table, llvm::Value* i) {
    return b_.CreateLoad(b_.getInt64Ty(), b_.advance(ir::DType::Int64, table, i));
  }

  llvm::Value* first_column() { return b_.CreateMul(first_panel_, b_.index(kernel_.width)); }
  llvm::Value* panel(int64_t number) {
    llvm::Value* elements = b_.CreateMul(b_.CreateAdd(first_panel_, b_.index(number)),
                                         integer(offsetof(TileArguments, panel_stride)));
    return b_.advance(kernel_.multiply_add->stored_b, pointer(offsetof(TileArguments, b)),
                      elements);
  }

  llvm::Value* load_a(llvm::Value* address, Lanes lanes) {
    return load(b_, {kernel_.multiply_add->sum, address}, lanes).value;
  }
  bool takes_pairs() const { return kernel_.multiply_add->a == ir::DType::BFloat16; }
  Vec load_pairs(llvm::Value* address, unsigned lanes) {
    return {b_.CreateAlignedLoad(llvm::FixedVectorType::get(b_.getInt32Ty(), lanes), address,
                                 llvm::Align(2)),
            ir::DType::Int32};
  }
  llvm::Value* load_b(llvm::Value* address, Lanes lanes) {
    if (takes_pairs()) return load_pairs(address, lanes.count).value;
    const Vec stored = load(b_, {kernel_.multiply_add->stored_b, address}, lanes);
    if (kernel_.multiply_add->stored_b == kernel_.multiply_add->sum) return stored.value;
    return emit_elementwise(b_, ir::Op::Cast, kernel_.multiply_add->sum, {&stored, 1}).result.value;
  }

  void add_product(const Variable& total, llvm::Value* a, llvm::Value* b) {
    total.set(takes_pairs() ? b_.add_bfloat16_dot(total.get(), a, b)
                            : b_.multiply_add(a, b, total.get()));
  }

  void for_each_panel_group(llvm::function_ref<void()> body) {
    llvm::Value* groups = integer(offsetof(TileArguments, panel_groups));
    b_.repeat(groups, [&](llvm::Value* group) {
      first_panel_ = b_.CreateMul(group, b_.index(kernel_.panels));
      llvm::Value* is_last = b_.CreateICmpEQ(b_.CreateAdd(group, b_.index(1)), groups);
      prefetch_.set(b_.CreateSelect(is_last, pointer(offsetof(TileArguments, next_b)),
                                    panel(kernel_.panels)));
      body();
    });
  }

  void for_each_strip(
      llvm::function_ref<void(llvm::Value* row, int64_t rows, int64_t unroll)> body) {
    if (kernel_.variant == TileKernel::Variant::FewRows) {
      body(b_.index(0), kernel_.rows, 2);
      return;
    }
    llvm::Value* rows = integer(offsetof(TileArguments, rows));
    llvm::Value* rest = b_.CreateURem(rows, b_.index(kernel_.rows));
    llvm::Value* whole = b_.CreateSub(rows, rest);
    b_.loop(b_.index(0), whole, kernel_.rows,
            [&](llvm::Value* row) { body(row, kernel_.rows, kUnroll); });
    for (int64_t count = 1; count < kernel_.rows; ++count) {
      b_.branch(b_.CreateICmpEQ(rest, b_.index(count)), [&] { body(whole, count, 1); });
    }
  }

  void emit_strip(llvm::Value* first_row, int64_t rows, int64_t unroll) {
    const int64_t columns =
        kernel_.form == Form::Dot ? kernel_.width : kernel_.panels * kernel_.width / kernel_.lanes;
    Grid totals(rows);
    std::vector<llvm::Value*> a_rows;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j)
        totals[i].emplace_back(b_, b_.constant(0.0, kernel_.multiply_add->sum, lanes_.count));
      llvm::Value* offset = table_entry(pointer(offsetof(TileArguments, row_offsets)),
                                        b_.CreateAdd(first_row, b_.index(i)));

      a_rows.push_back(
          b_.advance(kernel_.multiply_add->a, pointer(offsetof(TileArguments, a)), offset));
    }
    if (kernel_.form == Form::Dot) {
      accumulate_dots(totals, a_rows);
    } else {
      accumulate_outer_products(totals, a_rows, unroll);
    }
    write_strip(totals, first_row);
  }

  void accumulate_outer_products(const Grid& totals, const std::vector<llvm::Value*>& a_rows,
                                 int64_t unroll) {
    llvm::Value* b_stride =
        kernel_.packed ? b_.index(kernel_.width) : integer(offsetof(TileArguments, b_stride));
    llvm::Value* panel_stride = integer(offsetof(TileArguments, panel_stride));

    const Variable b_row(b_, panel(0));

    const int64_t k_step = takes_pairs() ? 2 : 1;
    const int64_t prefetches = prefetches_in(unroll * k_step);
    llvm::Value* prefetch_step = b_.CreateUDiv(
        b_.CreateMul(integer(offsetof(TileArguments, prefetch_step)), b_.index(unroll * k_step)),
        b_.index(std::max<int64_t>(prefetches, 1)));

    const auto step = [&](llvm::Value* k) {
      std::vector<llvm::Value*> b_vectors;
      for (int64_t p = 0; p < kernel_.panels; ++p) {
        llvm::Value* row = b_.advance(kernel_.multiply_add->stored_b, b_row.get(),
                                      b_.CreateMul(panel_stride, b_.index(p)));
        for (int64_t j = 0; j < kernel_.members * kernel_.width; j += kernel_.lanes)
          b_vectors.push_back(
              load_b(b_.advance(kernel_.multiply_add->stored_b, row, j * k_step), lanes_));
        if (kernel_.lookahead != 0) look_ahead(row, kernel_.width * k_step);
      }
      b_row.set(b_.advance(kernel_.multiply_add->stored_b, b_row.get(),
                           b_.CreateMul(b_stride, b_.index(k_step))));
      for (size_t i = 0; i < totals.size(); ++i)
        multiply_row(totals[i], b_.advance(kernel_.multiply_add->a, a_rows[i], k), b_vectors);
    };

    b_.repeat(integer(offsetof(TileArguments, taps)), [&](llvm::Value* tap) {
      llvm::Value* begin = table_entry(pointer(offsetof(TileArguments, tap_offsets)), tap);
      if (kernel_.form == Form::Depthwise) {
        step(b_.CreateAdd(begin, first_column()));
        return;
      }
      llvm::Value* run = integer(offsetof(TileArguments, run));
      llvm::Value* unrolled_end = b_.CreateAdd(begin, b_.CreateAnd(run, -unroll * k_step));
      b_.loop(begin, unrolled_end, unroll * k_step, [&](llvm::Value* k) {
        for (int64_t u = 0; u < unroll; ++u) {
          for (int64_t n = u; n < prefetches; n += unroll) prefetch(prefetch_step);
          step(b_.CreateAdd(k, b_.index(u * k_step)));
        }
      });
      if (unroll > 1) b_.loop(unrolled_end, b_.CreateAdd(begin, run), k_step, step);
    });
  }

  void multiply_row(const std::vector<Variable>& totals, llvm::Value* a,
                    const std::vector<llvm::Value*>& b_vectors) {
    if (kernel_.form == Form::Depthwise) return multiply_channels(totals, a, b_vectors);
    const Vec element =
        takes_pairs() ? load_pairs(a, 1) : load(b_, {kernel_.multiply_add->sum, a}, {});
    llvm::Value* splat = b_.widen(element, lanes_.count).value;
    for (size_t j = 0; j < totals.size(); ++j) add_product(totals[j], splat, b_vectors[j]);
  }

  void multiply_channels(const std::vector<Variable>& totals, llvm::Value* a,
                         const std::vector<llvm::Value*>& b_vectors) {
    for (int64_t j = 0; j < std::ssize(totals); ++j) {
      llvm::Value* channels =
          load_a(b_.advance(kernel_.multiply_add->sum, a, j * kernel_.lanes), lanes_);
      for (int64_t member = 0; member < kernel_.members; ++member)
        add_product(totals[j], spread(channels, member), b_vectors[member * totals.size() + j]);
    }
  }

  /// Each group of lanes, filled with one of its members.
  llvm::Value* spread(llvm::Value* channels, int64_t member) {
    llvm::SmallVector<int> mask;
    for (int64_t lane = 0; lane < kernel_.lanes; ++lane)
      mask.push_back(static_cast<int>(round_down(lane, kernel_.members) + member));
    return b_.CreateShuffleVector(channels, mask);
  }

  /// Enough, in so many steps along the depth, that the strips together miss no line of a panel.
  int64_t prefetches_in(int64_t steps) const {
    const int64_t bytes = steps * kernel_.width * ir::size_of(kernel_.multiply_add->stored_b);
    return kernel_.panels > 1 ? 0 : ceil_div(bytes, kernel_.least_strips * schedule::kCacheLine);
  }

  /// Spreads the fetch of the next panel, into L2, over the work on this one.
  void prefetch(llvm::Value* step) {
    b_.prefetch(prefetch_.get(), Builder::Cache::L2);
    prefetch_.set(b_.advance(ir::DType::UInt8, prefetch_.get(), step));
  }

  void look_ahead(llvm::Value* row, int64_t elements) {
    for (int64_t at = 0; at < elements * ir::size_of(kernel_.multiply_add->stored_b);
         at += schedule::kCacheLine)
      b_.prefetch(b_.advance(ir::DType::UInt8, row, kernel_.lookahead + at), Builder::Cache::L1);
  }

  void accumulate_dots(const Grid& totals, const std::vector<llvm::Value*>& a_rows) {
    std::vector<llvm::Value*> b_columns;
    for (int64_t j = 0; j < kernel_.width; ++j) {
      llvm::Value* column = b_.min(b_.CreateAdd(first_column(), b_.index(j)),
                                   integer(offsetof(TileArguments, last_column)));
      llvm::Value* offset = b_.CreateMul(column, integer(offsetof(TileArguments, b_stride)));
      b_columns.push_back(
          b_.advance(kernel_.multiply_add->stored_b, pointer(offsetof(TileArguments, b)), offset));
    }
    const auto step = [&](llvm::Value* k, Lanes lanes) {
      std::vector<llvm::Value*> a_vectors;
      a_vectors.reserve(a_rows.size());
      for (llvm::Value* row : a_rows)
        a_vectors.push_back(load_a(b_.advance(kernel_.multiply_add->sum, row, k), lanes));
      for (size_t j = 0; j < b_columns.size(); ++j) {
        llvm::Value* b_vector =
            load_b(b_.advance(kernel_.multiply_add->stored_b, b_columns[j], k), lanes);
        for (size_t i = 0; i < totals.size(); ++i)
          add_product(totals[i][j], a_vectors[i], b_vector);
      }
    };
    llvm::Value* run = integer(offsetof(TileArguments, run));
    llvm::Value* whole = b_.CreateAnd(run, -kernel_.lanes);
    b_.loop(b_.index(0), whole, kernel_.lanes, [&](llvm::Value* k) { step(k, lanes_); });
    b_.branch(b_.CreateICmpNE(whole, run),
              [&] { step(whole, {lanes_.count, b_.CreateSub(run, whole)}); });
  }

  /// One row of the result, as vectors.
  std::vector<Vec> row_of(const std::vector<Variable>& totals) {
    std::vector<llvm::Value*> vectors;
    vectors.reserve(totals.size());
    for (const Variable& total : totals) vectors.push_back(total.get());
    if (kernel_.form == Form::Dot) {
      llvm::Value* sums = vectors.size() > 1 ? llvm::concatenateVectors(b_, vectors) : vectors[0];
      for (auto count = static_cast<unsigned>(kernel_.width * kernel_.lanes / 2);
           count >= kernel_.width; count /= 2) {
        sums = b_.CreateFAdd(b_.pick(sums, 0, count, 2), b_.pick(sums, 1, count, 2));
      }
      vectors = {sums};
    }
    std::vector<Vec> row;
    row.reserve(vectors.size());
    for (llvm::Value* vector : vectors) row.push_back({vector, kernel_.multiply_add->sum});
    return row;
  }

  /// Adds a matrix, given by its address and its row stride, to the strip.
  void add_to(Strip& strip, size_t matrix, size_t row_stride, llvm::Value* first_row,
              llvm::Value* column) {
    llvm::Value* stride = integer(row_stride);
    llvm::Value* start = b_.advance(kernel_.multiply_add->sum, pointer(matrix),
                                    b_.CreateAdd(b_.CreateMul(first_row, stride), column));
    for (std::vector<Vec>& row : strip) {
      for (int64_t j = 0; j < std::ssize(row); ++j) {
        llvm::Value* term = load_a(b_.advance(kernel_.multiply_add->sum, start, j * kernel_.lanes),
                                   {row[j].lanes()});
        row[j].value = b_.CreateFAdd(row[j].value, term);
      }
      start = b_.advance(kernel_.multiply_add->sum, start, stride);
    }
  }

  /// A NaN fails both comparisons, and so stays.
  void clamp(Strip& strip) {
    llvm::Value* bounds = pointer(offsetof(TileArguments, finish.bounds));
    const auto bound = [&](int64_t which) {
      return b_
          .widen({load_a(b_.advance(kernel_.multiply_add->sum, bounds, which), {}),
                  kernel_.multiply_add->sum},
                 strip[0][0].lanes())
          .value;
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

  void write_strip(const Grid& totals, llvm::Value* first_row) {
    Strip strip;
    for (const std::vector<Variable>& row : totals) strip.push_back(row_of(row));
    add_to(strip, offsetof(TileArguments, addend), offsetof(TileArguments, addend_row_stride),
           first_row,
           b_.CreateMul(first_column(), integer(offsetof(TileArguments, addend_column_stride))));
    if (kernel_.variant == TileKernel::Variant::FinishingWithResidual) {
      add_to(strip, offsetof(TileArguments, finish.residual),
             offsetof(TileArguments, finish.residual_stride), first_row, first_column());
    }
    if ((kernel_.variant >= TileKernel::Variant::Finishing)) clamp(strip);

    llvm::Value* c =
        b_.advance(kernel_.multiply_add->sum, pointer(offsetof(TileArguments, c)), first_column());
    llvm::Value* c_stride = integer(offsetof(TileArguments, c_stride));
    llvm::Value* c_offsets = pointer(offsetof(TileArguments, finish.row_offsets));
    for (int64_t i = 0; i < std::ssize(strip); ++i) {
      llvm::Value* row = b_.CreateAdd(first_row, b_.index(i));
      llvm::Value* start = b_.advance(kernel_.multiply_add->sum, c,
                                      (kernel_.variant >= TileKernel::Variant::Finishing)
                                          ? table_entry(c_offsets, row)
                                          : b_.CreateMul(row, c_stride));
      for (int64_t j = 0; j < std::ssize(strip[i]); ++j) {
        store(b_,
              {kernel_.multiply_add->sum,
               b_.advance(kernel_.multiply_add->sum, start, j * kernel_.lanes)},
              strip[i][j], {strip[i][j].lanes()});
      }
    }
  }

  Builder b_;
  const TileKernel& kernel_;
  Lanes lanes_;
  Variable prefetch_;
  llvm::Value* first_panel_ = nullptr;
};

}  // namespace

Source tile_kernel(const TileKernel& k) {
  return {
      fmt::format("tile {} {} lanes={} {}x{}x{}x{} {} {} {} {}", ir::name_of(k.form),
                  k.multiply_add->name, k.lanes, k.rows, k.panels, k.width, k.members,
                  k.least_strips, k.lookahead, k.packed, static_cast<int>(k.variant)),
      [k](llvm::Module& module, const std::string& name) { TileEmitter(module, name, k).emit(); }};
}

}  // namespace braid::codegen
