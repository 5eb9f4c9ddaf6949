#include "codegen/kernels/winograd_kernels.h"
#include "engine/work/product_call.h"
#include "support/arithmetic.h"

// A task takes some rows of tiles, and keeps everything between the image and the epilogue in
// cache:
//
//   transform the tiles:                          inputs[point, tile, in channel]
//   for each chunk of out channels:
//     for each point, multiply by its weights:    products[point, tile, chunk]
//     for each row of tiles, transform back:      pixels[y, x, chunk], and on to the epilogue
//
// The transforms spread a NaN or an infinity over the whole tile, so a row of tiles with a result
// that is not finite is computed again directly.

namespace braid::engine {
namespace {

using schedule::Product;

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kStagger = 16;  // keeps the points out of each other's cache sets

class WinogradWork final : public Work {
 public:
  WinogradWork(const Product& product, const Context& context, ScratchPlan scratch)
      : image_(product.row_axes()),
        block_(product.blocking),
        side_(product.layout.winograd_tile),
        points_((side_ + 2) * (side_ + 2)),
        channels_(product.depth() / 9),
        columns_(product.columns),
        width_(product.layout.width),
        down_(ceil_div(image_.sizes[1], side_)),
        across_(ceil_div(image_.sizes[2], side_)),
        column_blocks_(ceil_div(columns_, block_.columns)),
        row_stride_(product.depth_axes().strides[0]),
        input_stride_(block_.rows * across_ * channels_ + kStagger),
        product_stride_(block_.rows * across_ * block_.tile_stride + kStagger),
        direct_(product, image_.sizes[2], context, scratch),
        multiplier_(
            {product.layout, ir::DType::Float32, ir::DType::Float32, ir::DType::Float32, columns_,
             block_.rows * across_, block_.rows * across_, ir::Geometry::contiguous({channels_}),
             block_.depth, width_, channels_ * width_},
            context),
        weights_(context.schedule, *product.transformed),
        inputs_(scratch.reserve(points_ * input_stride_ * kFloat)),
        products_(scratch.reserve(points_ * product_stride_ * kFloat)),
        pixels_(scratch.reserve(direct_.tile_bytes(side_ * side_ * across_))) {
    const int64_t lanes = context.target.lanes(ir::DType::Float32);
    context.linker.request(codegen::winograd_input_kernel(side_, lanes), transform_input_);
    context.linker.request(codegen::winograd_output_kernel(side_, lanes), transform_output_);
    for (int64_t tile = 0; tile < block_.rows * across_; ++tile)
      tile_offsets_.push_back(tile * channels_);
    tasks = ceil_div(image_.sizes[0] * down_, block_.rows) * column_blocks_;
    cycles = direct_.cycles() / 2;
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const Range tile_rows =
        Range::block(task / column_blocks_, block_.rows, image_.sizes[0] * down_);
    const Range columns = Range::block(task % column_blocks_, block_.columns, columns_);
    transform_inputs(frame, tile_rows);

    uint32_t faults = 0;
    for (int64_t first = columns.begin; first < columns.end; first += block_.tile_stride) {
      const Range chunk{first, std::min(first + block_.tile_stride, columns.end)};
      multiply_points(frame, tile_rows.size() * across_, chunk);
      for (int64_t row = 0; row < tile_rows.size(); ++row)
        faults |= finish_row(frame, tile_rows.begin + row, row, chunk);
    }
    return faults;
  }

 private:
  static float* floats(const std::byte* memory) {
    return reinterpret_cast<float*>(const_cast<std::byte*>(memory));
  }

  void transform_inputs(const Frame& frame, Range tile_rows) const {
    for (int64_t row = tile_rows.begin; row < tile_rows.end; ++row) {
      const int64_t corner = row / down_ * image_.strides[0] + row % down_ * side_ * row_stride_;
      const codegen::WinogradArguments arguments{
          floats(direct_.a(frame)) + corner,
          row_stride_,
          channels_,
          floats(frame.scratch + inputs_) + (row - tile_rows.begin) * across_ * channels_,
          input_stride_,
          channels_,
          across_,
          channels_};
      transform_input_(&arguments);
    }
  }

  void multiply_points(const Frame& frame, int64_t tiles, Range chunk) const {
    const int64_t weights_of_point = round_up(columns_, width_) * channels_;
    const auto weights = [&](int64_t point, int64_t column) {
      return weights_.in(frame) + (point * weights_of_point + column * channels_) * kFloat;
    };
    for (int64_t point = 0; point < points_; ++point) {
      multiplier_({frame.scratch + inputs_ + point * input_stride_ * kFloat, tile_offsets_.data(),
                   tiles, weights(point, chunk.begin), nullptr, chunk.size(),
                   frame.scratch + products_ + point * product_stride_ * kFloat, block_.tile_stride,
                   point + 1 < points_ ? weights(point + 1, chunk.begin) : weights(0, chunk.end)});
    }
  }

  uint32_t finish_row(const Frame& frame, int64_t tile_row, int64_t row_in_task,
                      Range chunk) const {
    const int64_t stride = block_.tile_stride;
    const codegen::WinogradArguments arguments{
        floats(frame.scratch + pixels_),
        across_ * side_ * stride,
        stride,
        floats(frame.scratch + products_) + row_in_task * across_ * stride,
        product_stride_,
        stride,
        across_,
        round_up(chunk.size(), width_),
        floats(direct_.bias(frame, {0, 0, {}, chunk}))};
    const bool finite = transform_output_(&arguments) == 0;

    const int64_t height = image_.sizes[1];
    const Range lines = Range::block(tile_row % down_, side_, height);
    uint32_t faults = 0;
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      const Part line{0, 0,
                      Range::block(tile_row / down_ * height + y, image_.sizes[2], image_.numel()),
                      chunk};
      std::byte* pixels =
          frame.scratch + pixels_ + (y - lines.begin) * arguments.row_stride * kFloat;
      if (!finite) direct_.multiply(frame, line, pixels, stride);
      faults |= direct_.finish(frame, line, pixels);
    }
    return faults;
  }

  ir::Geometry image_;  ///< the result's [n, y, x], with the input's strides
  schedule::Blocking block_;
  int64_t side_;
  int64_t points_;
  int64_t channels_;
  int64_t columns_;
  int64_t width_;
  int64_t down_;  ///< tiles in one image
  int64_t across_;
  int64_t column_blocks_;
  int64_t row_stride_;
  int64_t input_stride_;  ///< from one point to the next
  int64_t product_stride_;
  ProductCall direct_;
  Multiplier multiplier_;
  Address weights_;
  int64_t inputs_;  ///< offsets in scratch
  int64_t products_;
  int64_t pixels_;
  std::vector<int64_t> tile_offsets_;
  codegen::WinogradFunction transform_input_ = nullptr;
  codegen::WinogradFunction transform_output_ = nullptr;
};

}  // namespace

std::unique_ptr<Work> make_winograd_work(const schedule::Pipeline& pipeline,
                                         const Context& context) {
  return std::make_unique<WinogradWork>(pipeline.products.front(), context, ScratchPlan(pipeline));
}

}  // namespace braid::engine
