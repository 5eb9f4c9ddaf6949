#pragma once

#include "schedule/products/product_builder.h"

// What the algorithms for convolutions share: padding, windows on the padded image, and panels.

namespace braid::schedule {

/// Where the reader of a convolution's result would have its channels. It bears only on speed.
enum class Channels : uint8_t { Anywhere, First, Last };

/// An ir::Convolution. Only `convolve_transposed` takes one that is transposed.
struct Convolving {
  ir::Value x;
  ir::Value w;
  ir::Value bias;  ///< may be null
  ir::Window window;
  ir::Shape result;
  ir::Value fill;  ///< of the padding, for each image or for all; null for zeros
  Channels wanted = Channels::Anywhere;
};

/// The image, whose spatial axes begin at `first`, with the zeros that whole tiles of taps reach.
ir::Value padded(ir::Value image, int64_t first, const Convolving& c, int64_t tile = 1);

/// Where the outputs' windows start in a padded image, and where the taps lie in a window.
std::pair<ir::Geometry, ir::Geometry> positions_and_taps(ir::Value image, int64_t first,
                                                         const Convolving& c);

inline ir::Geometry one_axis(const ir::Size& size, const ir::Size& stride) {
  return {ir::Shape{size}, ir::Strides{stride}};
}

/// The axes of several windows, one after another.
ir::Geometry chained(std::initializer_list<ir::Geometry> windows);

inline ir::Shape spatial_sizes(const ir::Shape& shape) { return {shape.begin() + 2, shape.end()}; }

/// The order that puts the second axis last.
ir::Axes channels_last(int64_t rank);
ir::Value as_channels_last(ir::Value x);

/// One number for each channel, ready to broadcast against the result.
ir::Value along_channels(ir::Value vector, const Convolving& c);

/// Each of x's channels, repeated so that there are `count`.
ir::Value repeat_channels(ir::Value x, const ir::Size& count);

/// A channels-last image in memory of its own, as the Depthwise form with panels of `width` needs.
ir::Value for_depthwise_panels(ir::Value image, int64_t width);

/// A channels-last image as [n, positions..., groups, taps..., channels of a group].
ir::Value patches(ir::Value image, const Convolving& c, int64_t groups);

/// The filters as [groups, panels, depth, width], with the depth in the order of the patches.
ir::Value filter_panels(ir::Value w, int64_t groups, int64_t width);

ir::ProductLayout layout_of(const Convolving& c, ir::ProductLayout::Form form,
                            const Factors& factors, int64_t width);

/// The product, whose result is channels-last, with its axes in the convolution's order.
ir::Value channels_last_product(const ProductBuilder& builder, const Convolving& c,
                                const ir::ProductLayout& layout, const ProductOperands& operands);

}  // namespace braid::schedule
