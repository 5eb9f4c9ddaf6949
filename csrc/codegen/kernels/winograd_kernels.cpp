#include "codegen/kernels/winograd_kernels.h"

#include <cmath>
#include <cstddef>

#include <fmt/format.h>

#include "codegen/kernels/memory.h"
#include "schedule/products/winograd.h"

namespace braid::codegen {
namespace {

using Line = std::vector<llvm::Value*>;

constexpr ir::DType kFloat = ir::DType::Float32;

class WinogradEmitter {
 public:
  WinogradEmitter(llvm::Module& module, const std::string& name, int64_t tile, int64_t lanes)
      : b_(module, name, 1),
        tile_(tile),
        side_(tile + 2),
        lanes_{static_cast<unsigned>(lanes)},
        points_(schedule::winograd_points(tile)) {}

  void emit_input() {
    for_each_tile([&](llvm::Value* /*channel*/) {
      transform_2d(
          [&](int64_t y, int64_t x) { return load(b_, {kFloat, pixel(y, x)}, lanes_).value; },
          [&](const Line& line) { return evaluate(line); },
          [&](int64_t y, int64_t x, llvm::Value* v) {
            store(b_, {kFloat, point(y, x)}, {v, kFloat}, lanes_);
          });
    });
    b_.CreateRet(b_.getInt32(0));
  }

  void emit_output() {
    const Variable poison(b_, as_bits(number(0)));  // stays 0 until it meets an infinity or a NaN
    for_each_tile([&](llvm::Value* channel) {
      llvm::Value* biases = b_.pointer_at(b_.argument(0), offsetof(WinogradArguments, bias));
      const Variable bias_or_zero(b_, number(-0.0));  // adding -0 changes no number
      b_.branch(b_.CreateIsNotNull(biases), [&] {
        bias_or_zero.set(load(b_, {kFloat, b_.advance(kFloat, biases, channel)}, lanes_).value);
      });
      llvm::Value* bias = bias_or_zero.get();
      transform_2d(
          [&](int64_t y, int64_t x) { return load(b_, {kFloat, point(y, x)}, lanes_).value; },
          [&](const Line& line) { return interpolate(line); },
          [&](int64_t y, int64_t x, llvm::Value* v) {
            poison.set(b_.CreateOr(poison.get(), as_bits(b_.CreateFSub(v, v))));
            store(b_, {kFloat, pixel(y, x)}, {b_.CreateFAdd(v, bias), kFloat}, lanes_);
          });
    });
    b_.CreateRet(
        b_.CreateZExt(b_.CreateOrReduce(b_.CreateIsNotNull(poison.get())), b_.getInt32Ty()));
  }

 private:
  llvm::Value* integer(size_t offset) { return b_.integer_at(b_.argument(0), offset); }
  llvm::Value* number(double value) { return b_.constant(value, kFloat, lanes_.count); }
  llvm::Value* as_bits(llvm::Value* v) {
    return b_.CreateBitCast(v, llvm::FixedVectorType::get(b_.getInt32Ty(), lanes_.count));
  }

  /// base + factor * v
  llvm::Value* plus(llvm::Value* base, double factor, llvm::Value* v) {
    if (std::abs(factor) == 1) return factor > 0 ? b_.CreateFAdd(base, v) : b_.CreateFSub(base, v);
    return b_.multiply_add(number(factor), v, base);
  }

  void for_each_tile(llvm::function_ref<void(llvm::Value* channel)> body) {
    row_stride_ = integer(offsetof(WinogradArguments, row_stride));
    pixel_stride_ = integer(offsetof(WinogradArguments, pixel_stride));
    point_stride_ = integer(offsetof(WinogradArguments, point_stride));
    llvm::Value* image = b_.pointer_at(b_.argument(0), offsetof(WinogradArguments, image));
    llvm::Value* points = b_.pointer_at(b_.argument(0), offsetof(WinogradArguments, points));
    llvm::Value* tile_stride = integer(offsetof(WinogradArguments, tile_stride));
    llvm::Value* channels = integer(offsetof(WinogradArguments, channels));
    b_.repeat(integer(offsetof(WinogradArguments, tiles)), [&](llvm::Value* tile) {
      b_.loop(b_.index(0), channels, lanes_.count, [&](llvm::Value* channel) {
        llvm::Value* left = b_.CreateMul(tile, b_.CreateMul(pixel_stride_, b_.index(tile_)));
        corner_ = b_.advance(kFloat, image, b_.CreateAdd(left, channel));
        first_point_ =
            b_.advance(kFloat, points, b_.CreateAdd(b_.CreateMul(tile, tile_stride), channel));
        body(channel);
      });
    });
  }

  llvm::Value* at(llvm::Value* base, int64_t y, llvm::Value* y_stride, int64_t x,
                  llvm::Value* x_stride) {
    return b_.advance(kFloat, b_.advance(kFloat, base, b_.CreateMul(y_stride, b_.index(y))),
                      b_.CreateMul(x_stride, b_.index(x)));
  }
  llvm::Value* pixel(int64_t y, int64_t x) { return at(corner_, y, row_stride_, x, pixel_stride_); }
  llvm::Value* point(int64_t y, int64_t x) {
    return at(first_point_, y, b_.CreateMul(point_stride_, b_.index(side_)), x, point_stride_);
  }

  /// Applies a one-dimensional transform down the columns, then along the rows.
  void transform_2d(llvm::function_ref<llvm::Value*(int64_t, int64_t)> read,
                    llvm::function_ref<Line(const Line&)> transform,
                    llvm::function_ref<void(int64_t, int64_t, llvm::Value*)> write) {
    std::vector<Line> columns;
    for (int64_t x = 0; x < side_; ++x) {
      Line column;
      for (int64_t y = 0; y < side_; ++y) column.push_back(read(y, x));
      columns.push_back(transform(column));
    }
    for (int64_t y = 0; y < std::ssize(columns[0]); ++y) {
      Line row;
      for (const Line& column : columns) row.push_back(column[y]);
      row = transform(row);
      for (int64_t x = 0; x < std::ssize(row); ++x) write(y, x, row[x]);
    }
  }

  /// The product of (z^2 - p^2) over the points but one, with d[first + n] standing for z^n.
  llvm::Value* vanishing(const Line& d, size_t first, double except) {
    std::vector<double> squares;
    for (const double p : points_) {
      if (p != except) squares.push_back(p * p);
    }
    if (squares.empty()) return d[first];
    if (squares.size() == 1) return plus(d[first + 2], -squares[0], d[first]);
    return plus(plus(d[first + 4], -squares[0] - squares[1], d[first + 2]), squares[0] * squares[1],
                d[first]);
  }

  /// B^T d: for each point, the polynomial that vanishes at all the others.
  Line evaluate(const Line& d) {
    Line result{vanishing(d, 0, 0)};
    for (const double p : points_) {
      llvm::Value* even = vanishing(d, 2, p);
      llvm::Value* odd = vanishing(d, 1, p);
      result.insert(result.end(), {plus(even, p, odd), plus(even, -p, odd)});
    }
    result.push_back(vanishing(d, 1, 0));
    return result;
  }

  /// A^T m: output n weighs each point by its n-th power.
  Line interpolate(const Line& m) {
    Line result(tile_);
    result.front() = m.front();
    result.back() = m.back();
    for (size_t i = 0; i < points_.size(); ++i) {
      const std::array by_parity{plus(m[2 * i + 1], 1, m[2 * i + 2]),
                                 plus(m[2 * i + 1], -1, m[2 * i + 2])};
      for (int64_t n = 0; n < tile_; ++n) {
        const double power = std::pow(points_[i], n);
        llvm::Value* term = by_parity[n % 2];
        result[n] = result[n] != nullptr ? plus(result[n], power, term)
                                         : b_.CreateFMul(number(power), term);
      }
    }
    return result;
  }

  Builder b_;
  int64_t tile_;
  int64_t side_;
  Lanes lanes_;
  std::span<const double> points_;
  llvm::Value* row_stride_ = nullptr;
  llvm::Value* pixel_stride_ = nullptr;
  llvm::Value* point_stride_ = nullptr;
  llvm::Value* corner_ = nullptr;
  llvm::Value* first_point_ = nullptr;
};

}  // namespace

Source winograd_input_kernel(int64_t tile, int64_t lanes) {
  return {fmt::format("winograd input {} lanes={}", tile, lanes),
          [=](llvm::Module& module, const std::string& name) {
            WinogradEmitter(module, name, tile, lanes).emit_input();
          }};
}

Source winograd_output_kernel(int64_t tile, int64_t lanes) {
  return {fmt::format("winograd output {} lanes={}", tile, lanes),
          [=](llvm::Module& module, const std::string& name) {
            WinogradEmitter(module, name, tile, lanes).emit_output();
          }};
}

}  // namespace braid::codegen
