#include "schedule/products/product_plan.h"

#include "support/overloaded.h"

namespace braid::schedule {

ir::Geometry Product::depth_axes() const {
  const bool ends_in_columns = layout.form == ir::ProductLayout::Form::Depthwise;
  return a.geometry.axes(group_axis() + 1, a.geometry.rank() - (ends_in_columns ? 1 : 0));
}

std::vector<Place> Product::operands() const {
  std::vector<Place> places{a, b};
  if (bias) places.push_back(*bias);
  if (factors) places.insert(places.end(), {factors->a_scales, factors->a_terms, factors->b_terms});
  if (factors && factors->b_scales) places.push_back(*factors->b_scales);
  return places;
}

ProductPlan lower_product(const ir::ProductLayout& layout, const ProductPlaces& operands,
                          const Place& result) {
  Product product{layout, operands.a, operands.b, operands.bias, operands.factors, result.buffer};
  product.a_batches = product.a.geometry.axes(0, layout.batch_rank).coalesced();
  product.b_batches = product.b.geometry.axes(0, layout.batch_rank).coalesced();
  product.a_rows = product.row_axes().coalesced();
  product.batches = product.a_batches.numel();
  product.rows = product.a_rows.numel();
  product.groups = product.a.geometry.sizes[product.group_axis()];
  product.columns = result.geometry.sizes.back() / product.groups;
  product.depth = product.depth_axes().numel();
  if (!operands.winograd_b) return PlainProduct{std::move(product)};

  const ir::Geometry window = product.depth_axes();
  return WinogradProduct{.direct = product,
                         .filters = *operands.winograd_b,
                         .image = product.row_axes(),
                         .line_stride = window.strides.front(),
                         .channels = window.sizes.back().fixed()};
}

std::vector<Product*> products_of(ProductPlan& plan) {
  return std::visit(Overloaded{
                        [](PlainProduct& plain) { return std::vector{&plain.product}; },
                        [](WinogradProduct& winograd) { return std::vector{&winograd.direct}; },
                        [](ProductChain& chain) { return std::vector{&chain.scores, &chain.mix}; },
                    },
                    plan);
}

std::vector<const Product*> products_of(const ProductPlan& plan) {
  const std::vector<Product*> products = products_of(const_cast<ProductPlan&>(plan));
  return {products.begin(), products.end()};
}

}  // namespace braid::schedule
