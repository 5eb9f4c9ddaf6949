#include <span>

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

constexpr int64_t kFloat = sizeof(float);
// One more cache line keeps the points out of each other's cache sets.
constexpr int64_t kStagger = schedule::kCacheLine / kFloat;
// The multiplications fall by 2.25 or 4 times, and the transforms take some of that back.
constexpr int64_t kSpeedup = 2;

float* floats(const std::byte* memory) {
  return reinterpret_cast<float*>(const_cast<std::byte*>(memory));
}

class WinogradWork final : public CopyableWork<WinogradWork> {
 public:
  WinogradWork(const schedule::WinogradProduct& plan, const Context& context)
      : plan_(plan), direct_(plan.direct, context), at_points_(plan.at_points, context.linker) {
    const int64_t lanes = plan.at_points.general.lanes;
    context.linker.request(codegen::winograd_input_kernel(plan.tile(), lanes), transform_input_);
    context.linker.request(codegen::winograd_output_kernel(plan.tile(), lanes), transform_output_);
  }

  void bind(CallLayout& call) override {
    blocks_ = blocks_of(plan_, call.sizes(), call.threads());
    images_ = call[plan_.image.sizes[0]];
    height_ = call[plan_.image.sizes[1]];
    width_ = call[plan_.image.sizes[2]];
    image_stride_ = call[plan_.image.strides[0]];
    line_stride_ = call[plan_.line_stride];
    filters_ = call.address(plan_.filters);

    ScratchPlan scratch({&plan_.direct}, call);
    direct_.bind(call, width_, blocks_.direct_depth, scratch);
    at_points_.bind(call, blocks_.depth);
    const int64_t tiles = blocks_.tile_rows * blocks_.tiles_across;
    input_stride_ = tiles * plan_.channels + kStagger;
    product_stride_ = tiles * direct_.tile_stride() + kStagger;
    tile_offsets_ = scratch.reserve(tiles * static_cast<int64_t>(sizeof(int64_t)));
    inputs_ = scratch.reserve(plan_.points() * input_stride_ * kFloat);
    products_ = scratch.reserve(plan_.points() * product_stride_ * kFloat);
    pixels_ =
        scratch.reserve(direct_.tile_bytes(plan_.tile() * plan_.tile() * blocks_.tiles_across));
    tasks = blocks_.tasks;
    cycles = estimate_cycles(plan_.direct, call.sizes()) / kSpeedup;
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const Range tile_rows =
        Range::block(task / blocks_.column_blocks, blocks_.tile_rows, images_ * blocks_.tiles_down);
    const Range columns =
        Range::block(task % blocks_.column_blocks, blocks_.columns, direct_.columns());
    const int64_t tiles = tile_rows.size() * blocks_.tiles_across;
    auto* tile_offsets = reinterpret_cast<int64_t*>(frame.scratch + tile_offsets_);
    for (int64_t tile = 0; tile < tiles; ++tile) tile_offsets[tile] = tile * plan_.channels;
    transform_inputs(frame, tile_rows);

    uint32_t faults = 0;
    for (int64_t first = columns.begin; first < columns.end; first += direct_.tile_stride()) {
      const Range chunk{first, std::min(first + direct_.tile_stride(), columns.end)};
      multiply_points(frame, {tile_offsets, static_cast<size_t>(tiles)}, chunk);
      for (int64_t row = 0; row < tile_rows.size(); ++row)
        faults |= finish_row(frame, tile_rows.begin + row, row, chunk);
    }
    return faults;
  }

 private:
  void transform_inputs(const Frame& frame, Range tile_rows) const {
    const int64_t channels = plan_.channels;
    for (int64_t row = tile_rows.begin; row < tile_rows.end; ++row) {
      const int64_t corner = row / blocks_.tiles_down * image_stride_ +
                             row % blocks_.tiles_down * plan_.tile() * line_stride_;
      const int64_t first_tile = (row - tile_rows.begin) * blocks_.tiles_across;
      const codegen::WinogradArguments arguments{
          .image = floats(direct_.a(frame)) + corner,
          .row_stride = line_stride_,
          .pixel_stride = channels,
          .points = floats(frame.scratch + inputs_) + first_tile * channels,
          .point_stride = input_stride_,
          .tile_stride = channels,
          .tiles = blocks_.tiles_across,
          .channels = channels};
      transform_input_(&arguments);
    }
  }

  void multiply_points(const Frame& frame, std::span<const int64_t> tiles, Range chunk) const {
    const int64_t all_columns = round_up(direct_.columns(), plan_.direct.layout.width);
    const auto filters = [&](int64_t point, int64_t column) {
      return filters_.in(frame) + (point * all_columns + column) * plan_.channels * kFloat;
    };
    for (int64_t point = 0; point < plan_.points(); ++point) {
      const bool is_last = point + 1 == plan_.points();
      at_points_({.a = frame.scratch + inputs_ + point * input_stride_ * kFloat,
                  .row_offsets = tiles.data(),
                  .rows = std::ssize(tiles),
                  .b = filters(point, chunk.begin),
                  .columns = chunk.size(),
                  .c = frame.scratch + products_ + point * product_stride_ * kFloat,
                  .c_stride = direct_.tile_stride(),
                  .next_b = is_last ? filters(0, chunk.end) : filters(point + 1, chunk.begin)});
    }
  }

  uint32_t finish_row(const Frame& frame, int64_t tile_row, int64_t row_in_task,
                      Range chunk) const {
    const int64_t stride = direct_.tile_stride();
    const int64_t across = blocks_.tiles_across;
    const codegen::WinogradArguments arguments{
        .image = floats(frame.scratch + pixels_),
        .row_stride = across * plan_.tile() * stride,
        .pixel_stride = stride,
        .points = floats(frame.scratch + products_) + row_in_task * across * stride,
        .point_stride = product_stride_,
        .tile_stride = stride,
        .tiles = across,
        .channels = round_up(chunk.size(), plan_.direct.layout.width),
        .bias = floats(direct_.bias(frame, 0, chunk.begin))};
    const bool finite = transform_output_(&arguments) == 0;

    const int64_t first_line = tile_row / blocks_.tiles_down * height_;
    const Range lines = Range::block(tile_row % blocks_.tiles_down, plan_.tile(), height_);
    uint32_t faults = 0;
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      const Part line{.rows = Range::block(first_line + y, width_, direct_.rows()),
                      .columns = chunk};
      std::byte* pixels =
          frame.scratch + pixels_ + (y - lines.begin) * arguments.row_stride * kFloat;
      if (!finite) direct_.multiply_into_tile(frame, line, pixels);
      faults |= direct_.finish(frame, line, pixels);
    }
    return faults;
  }

  const schedule::WinogradProduct& plan_;
  ProductCall direct_;
  Multiplier at_points_;
  codegen::WinogradFunction transform_input_ = nullptr;
  codegen::WinogradFunction transform_output_ = nullptr;

  schedule::WinogradBlocks blocks_{};
  int64_t images_ = 0;
  int64_t height_ = 0;  ///< of the result
  int64_t width_ = 0;
  int64_t image_stride_ = 0;  ///< of the input
  int64_t line_stride_ = 0;
  Address filters_;
  int64_t input_stride_ = 0;  ///< from one point to the next
  int64_t product_stride_ = 0;
  int64_t tile_offsets_ = 0;  ///< offsets in scratch
  int64_t inputs_ = 0;
  int64_t products_ = 0;
  int64_t pixels_ = 0;
};

}  // namespace

std::unique_ptr<Work> make_product_work(const schedule::WinogradProduct& plan,
                                        const Context& context) {
  return std::make_unique<WinogradWork>(plan, context);
}

}  // namespace braid::engine
