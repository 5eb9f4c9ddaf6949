#include "schedule/step_cost.h"

#include "schedule/products/multiply_adds.h"
#include "schedule/schedule.h"

namespace braid::schedule {
namespace {

/// It works on the sizes' values, since a plan's symbols are sealed and admit no new expression.
class Meter {
 public:
  Meter(const Schedule& schedule, const Target& target, const ir::Binding& sizes)
      : schedule_(schedule), target_(target), sizes_(sizes) {}

  Cost measure(const Step& step) {
    std::visit([&](const auto& work) { add(work); }, step.work);
    return cost_;
  }

 private:
  void add(const Nest& nest) {
    for (const Access& access : nest.accesses) {
      if (access.buffer != kNone) touch({access.buffer, nest.geometry(access)}, access.group);
    }
  }

  void add(const Sort& sort) { touch(sort.source); }

  /// It reads only the rows that the indices name.
  void add(const Bags& bags) {
    const double row = value(bags.table.geometry.sizes.back());
    touch(bags.table.buffer, row * value(bags.indices.geometry.sizes.back()));
    touch(bags.indices);
    touch(bags.result, row * value(bags.starts.geometry.sizes.back()));
  }

  /// Every step of a loop finds the weights of the one before in the cache.
  void add(const Repeat& repeat) {
    Cost body;
    for (const Step& step : repeat.body->steps)
      body += cost_of(step, *repeat.body, target_, sizes_);
    body.flops *= value(repeat.steps);
    cost_ += body;
  }

  void add(const ProductPlan& plan) {
    std::visit([&](const auto& product) { add(product); }, plan);
  }

  void add(const PlainProduct& plain) { multiply(plain.product, plain.product.b, 1); }

  void add(const WinogradProduct& winograd) {
    const auto direct = static_cast<double>(9 * winograd.tile() * winograd.tile());
    multiply(winograd.direct, winograd.filters, static_cast<double>(winograd.points()) / direct);
  }

  void add(const ProductChain& chain) {
    const double unmasked = chain.causal_period ? 0.5 : 1;
    multiply(chain.scores, chain.scores.b, unmasked);
    multiply(chain.mix, chain.mix.b, unmasked);
  }

  /// `share` is the part of the plain product's multiplications that the algorithm does.
  void multiply(const Product& product, const Place& b, double share) {
    const ir::MultiplyAdd& way = *product.layout.multiply_add;
    const double results = value(product.batches) * value(product.rows) * value(product.groups) *
                           value(product.columns);
    cost_.flops += 2 * results * value(product.depth) * share * relative_time(way, target_);
    cost_.weights = way.stored_b;
    touch(product.a);
    touch(b);
    touch(product.result, results);
    if (product.epilogue) add(*product.epilogue);
  }

  void touch(const Place& place, int64_t group = 1) {
    auto elements = static_cast<double>(group);
    for (int64_t axis = 0; axis < place.geometry.rank(); ++axis) {
      if (sizes_[place.geometry.strides[axis]] != 0) elements *= value(place.geometry.sizes[axis]);
    }
    touch(place.buffer, elements);
  }

  /// A convolution's windows overlap, so a place may have more elements than its buffer.
  void touch(BufferId id, double elements) {
    const Buffer& buffer = schedule_.storage_of(id);
    if (buffer.space == Buffer::Space::Tile) return;
    const double bytes =
        std::min(elements, value(buffer.length)) * static_cast<double>(ir::size_of(buffer.dtype));
    cost_.bytes += bytes;
    if (buffer.space == Buffer::Space::Weight) cost_.weight_bytes += bytes;
  }

  double value(const ir::Size& size) const { return static_cast<double>(sizes_[size]); }

  const Schedule& schedule_;
  const Target& target_;
  const ir::Binding& sizes_;
  Cost cost_;
};

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  flops += other.flops;
  bytes += other.bytes;
  weight_bytes += other.weight_bytes;
  if (other.weights) weights = other.weights;
  return *this;
}

Cost cost_of(const Step& step, const Schedule& schedule, const Target& target,
             const ir::Binding& sizes) {
  return Meter(schedule, target, sizes).measure(step);
}

}  // namespace braid::schedule
