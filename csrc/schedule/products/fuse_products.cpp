#include "schedule/products/fuse_products.h"

#include <algorithm>

#include "schedule/products/softmax.h"

namespace braid::schedule {
namespace {

constexpr int64_t kCostThatHidesAStore = 16;  // an exponential, and little more

/// The nest's one access to a buffer, if it meets each element once and in one iteration.
const Access* sole_access(const Nest& nest, BufferId buffer, const ir::Size& length) {
  if (std::ranges::count(nest.accesses, buffer, &Access::buffer) != 1 ||
      !same(nest.iterations(), length))
    return nullptr;
  const Access& access = *std::ranges::find(nest.accesses, buffer, &Access::buffer);
  const bool indirect = std::ranges::any_of(nest.exprs, [&](const Expr& e) {
    return e.is_indirect() && nest.accesses[e.access].buffer == buffer;
  });
  return !indirect && nest.geometry(access).is_dense() ? &access : nullptr;
}

/// The nest with its loops sorted into the product's rows and columns. A reduction must be over
/// exactly the columns.
std::optional<Nest> as_epilogue(Nest nest, const Product& product, const ir::Size& length) {
  const Access* tile = nest.is_ordered() ? nullptr : sole_access(nest, product.result, length);
  if (tile == nullptr) return std::nullopt;
  nest.reorder_loops(nest.geometry(*tile).memory_order());

  const ir::Geometry matrix{
      ir::Shape{product.batches * product.rows, product.groups * product.columns},
      ir::Strides{0, 1}};
  if (const auto split = ir::split_to_compose(nest.geometry(*tile), matrix))
    nest.split_loop(*split);
  const std::optional<ir::Geometry> columns = ir::compose(nest.geometry(*tile), matrix);
  if (!columns) return std::nullopt;

  const bool reduces = nest.reduces();
  for (int64_t l = 0; l < nest.rank(); ++l) {
    if (same(nest.loops[l].extent, 1)) continue;
    const bool is_column = !same(columns->strides[l], 0);
    if (reduces && is_column != nest.loops[l].is_reduced()) return std::nullopt;
    if (!reduces) nest.loops[l].kind = is_column ? Loop::Kind::Column : Loop::Kind::Row;
  }
  nest.coalesce_loops();
  return nest;
}

/// A fused step takes the place of its last part, so the earlier parts must be able to wait.
class Fuser {
 public:
  explicit Fuser(Schedule& schedule)
      : schedule_(schedule),
        steps_(schedule.steps),
        readers_(count_readers(schedule)),
        before_(dependencies(schedule)),
        after_(steps_.size()),
        gone_(steps_.size()) {
    for (int32_t step = 0; step < std::ssize(steps_); ++step) {
      for (const int32_t earlier : before_[step]) after_[earlier].push_back(step);
    }
  }

  void run() {
    for (int32_t step = 0; step < std::ssize(steps_); ++step) {
      if (const auto* nest = std::get_if<Nest>(&steps_[step].work)) {
        nest->reduces() ? chain_attention(step) : attach_epilogue(step);
      }
    }
    erase_steps(steps_, gone_);
  }

 private:
  ProductPlan* plan(int32_t step) {
    return gone_[step] ? nullptr : std::get_if<ProductPlan>(&steps_[step].work);
  }

  /// The step's product, if it is a plain one that could be part of a chain.
  Product* chainable(int32_t step) {
    PlainProduct* plain = std::get_if<PlainProduct>(plan(step));
    const bool fits = plain != nullptr && same(plain->product.groups, 1) &&
                      plain->product.layout.form != ir::ProductLayout::Form::Depthwise;
    return fits ? &plain->product : nullptr;
  }

  bool can_be_tile(BufferId buffer) const {
    return schedule_.is_private(buffer) && readers_[buffer] == 1;
  }

  /// Whether `step` may run block by block together with `consumer`, at `place`.
  bool can_wait(int32_t step, int32_t consumer, int32_t place) const {
    const std::vector<BufferId> reads = reads_of(steps_[step]);
    const auto overwrites_input = [&](BufferId written) {
      return std::ranges::binary_search(reads, schedule_.buffers[written].previous);
    };
    return std::ranges::none_of(writes_of(steps_[consumer]), overwrites_input) &&
           std::ranges::all_of(after_[step],
                               [&](int32_t later) { return later == consumer || later > place; });
  }

  /// The latest product that can take the nest as its epilogue, and the nest as such.
  std::optional<std::pair<int32_t, Nest>> find_producer(int32_t step, int32_t place) {
    for (auto it = before_[step].rbegin(); it != before_[step].rend(); ++it) {
      if (plan(*it) == nullptr) continue;
      const Product& product = *products_of(*plan(*it)).back();
      // A result that others read too is worth passing through a tile only for a costly nest.
      const bool repays = can_be_tile(product.result) ||
                          (step == place && !schedule_.buffers[product.result].overwritten &&
                           std::get<Nest>(steps_[step].work).cost() >= kCostThatHidesAStore);
      if (product.epilogue || !repays || !can_wait(*it, step, place)) continue;
      const ir::Size& length = schedule_.buffers[product.result].length;
      if (auto epilogue = as_epilogue(std::get<Nest>(steps_[step].work), product, length)) {
        return std::pair(*it, std::move(*epilogue));
      }
    }
    return std::nullopt;
  }

  void set_epilogue(Product& product, Nest epilogue) {
    product.epilogue = std::move(epilogue);
    schedule_.buffers[product.result].space = Buffer::Space::Tile;
  }

  /// Gives the product a new buffer, which the epilogue copies to the one that others read.
  void store_result_from(Nest& epilogue, Product& product) {
    const Buffer& whole = schedule_.buffers[product.result];
    const BufferId tile = schedule_.add_temporary(whole.dtype, ir::Size(whole.length));
    readers_.push_back(1);
    const auto load = std::ranges::find_if(epilogue.exprs, [&](const Expr& e) {
      return e.kind == Expr::Kind::Load && epilogue.accesses[e.access].buffer == product.result;
    });
    const Access stored = epilogue.accesses[load->access];
    epilogue.accesses[load->access].buffer = product.result = tile;
    epilogue.stores.push_back(
        {epilogue.add(stored), {static_cast<ExprId>(load - epilogue.exprs.begin())}});
  }

  void absorb(int32_t from, int32_t place) {
    ir::merge_origins(steps_[place].origins, steps_[from].origins);
    std::ranges::copy_if(after_[from], std::back_inserter(after_[place]),
                         [&](int32_t later) { return later > place; });
    gone_[from] = true;
  }

  void attach_epilogue(int32_t step) {
    auto found = find_producer(step, step);
    if (!found) return;
    auto& [producer, epilogue] = *found;
    Product& product = *products_of(*plan(producer)).back();
    if (!can_be_tile(product.result)) store_result_from(epilogue, product);
    set_epilogue(product, std::move(epilogue));
    steps_[step].work = std::move(*plan(producer));
    absorb(producer, step);
  }

  /// Whether the epilogue writes the left operand of `second`, row for row as it reads `first`.
  bool feeds(const Product& first, const Nest& epilogue, const Product& second) const {
    const BufferId weights = second.a.buffer;
    const ir::Size& length = schedule_.buffers[weights].length;
    const Access* written = sole_access(epilogue, weights, length);
    const Access* read = sole_access(epilogue, first.result, length);
    return written != nullptr && read != nullptr && same(written->strides, read->strides) &&
           can_be_tile(weights) &&
           schedule_.buffers[weights].dtype == schedule_.buffers[first.result].dtype &&
           second.b.buffer != weights && second.a.geometry.is_contiguous() &&
           same(second.a.geometry.numel(), length) && same(second.depth, first.columns) &&
           same(second.rows, first.rows);
  }

  void chain_attention(int32_t softmax) {
    if (after_[softmax].empty() || !is_softmax(std::get<Nest>(steps_[softmax].work))) return;
    const int32_t place = after_[softmax].front();
    Product* mix = chainable(place);
    if (mix == nullptr || !can_wait(softmax, place, place)) return;
    // The second product may see the softmax's work only through its left operand.
    const std::vector<BufferId> reads = reads_of(steps_[place]);
    const auto is_read = [&](BufferId buffer) { return std::ranges::binary_search(reads, buffer); };
    if (std::ranges::count_if(writes_of(steps_[softmax]), is_read) != 1) return;

    auto found = find_producer(softmax, place);
    Product* scores = found ? chainable(found->first) : nullptr;
    if (scores == nullptr || !feeds(*scores, found->second, *mix)) return;
    const std::optional<ir::Size> period = causal_period(found->second);
    set_epilogue(*scores, std::move(found->second));
    schedule_.buffers[mix->a.buffer].space = Buffer::Space::Tile;
    steps_[place].work = ProductPlan(ProductChain{std::move(*scores), std::move(*mix), period});
    absorb(found->first, place);
    absorb(softmax, place);
  }

  Schedule& schedule_;
  std::vector<Step>& steps_;
  std::vector<int32_t> readers_;
  std::vector<std::vector<int32_t>> before_;
  std::vector<std::vector<int32_t>> after_;
  std::vector<bool> gone_;
};

}  // namespace

void fuse_products(Schedule& schedule) { Fuser(schedule).run(); }

}  // namespace braid::schedule
