#include "schedule/products/fuse_products.h"

#include <algorithm>

#include "schedule/products/softmax.h"

namespace braid::schedule {
namespace {

/// The nest's one access to a buffer, if it meets each element once and in one iteration.
const Access* sole_access(const Nest& nest, BufferId buffer, int64_t length) {
  if (std::ranges::count(nest.accesses, buffer, &Access::buffer) != 1 ||
      nest.iterations() != length)
    return nullptr;
  const Access& access = *std::ranges::find(nest.accesses, buffer, &Access::buffer);
  const bool indirect = std::ranges::any_of(nest.exprs, [&](const Expr& e) {
    return e.is_indirect() && nest.accesses[e.access].buffer == buffer;
  });
  return !indirect && nest.geometry(access).is_dense() ? &access : nullptr;
}

/// The nest with its loops sorted into the product's rows and columns. A reduction must be over
/// exactly the columns.
std::optional<Nest> as_epilogue(Nest nest, const Product& product, int64_t length) {
  const Access* tile = nest.is_ordered() ? nullptr : sole_access(nest, product.result, length);
  if (tile == nullptr) return std::nullopt;
  nest.reorder_loops(nest.geometry(*tile).memory_order());

  const int64_t columns = product.groups() * product.columns;
  const ir::Geometry matrix{{length / columns, columns}, {0, 1}};
  if (const auto split = ir::split_to_compose(nest.geometry(*tile), matrix))
    nest.split_loop(*split);
  if (!ir::compose(nest.geometry(*tile), matrix)) return std::nullopt;

  const bool reduces = nest.reduces();
  for (int64_t l = 0; l < nest.rank(); ++l) {
    const bool is_column = tile->strides[l] < columns;
    if (reduces && is_column != nest.loops[l].is_reduced()) return std::nullopt;
    if (!reduces) nest.loops[l].kind = is_column ? Loop::Kind::Column : Loop::Kind::Row;
  }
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
  Pipeline* pipeline(int32_t step) {
    return gone_[step] ? nullptr : std::get_if<Pipeline>(&steps_[step].work);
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

  /// The latest pipeline that can take the nest as its epilogue, and the nest as such.
  std::optional<std::pair<int32_t, Nest>> find_producer(int32_t step, int32_t place) {
    for (auto it = before_[step].rbegin(); it != before_[step].rend(); ++it) {
      const Pipeline* producer = pipeline(*it);
      if (producer == nullptr) continue;
      const Product& product = producer->products.back();
      if (product.epilogue || !can_be_tile(product.result) || !can_wait(*it, step, place)) continue;
      const int64_t length = schedule_.buffers[product.result].length;
      if (auto epilogue = as_epilogue(std::get<Nest>(steps_[step].work), product, length)) {
        return std::pair(*it, std::move(*epilogue));
      }
    }
    return std::nullopt;
  }

  /// Moves the products of `from` to the front of the step at `place`.
  void move_to(int32_t from, Nest epilogue, int32_t place) {
    std::vector<Product> products = std::move(pipeline(from)->products);
    products.back().epilogue = std::move(epilogue);
    schedule_.buffers[products.back().result].space = Buffer::Space::Tile;
    if (Pipeline* rest = pipeline(place))
      std::ranges::move(rest->products, std::back_inserter(products));
    steps_[place].work = Pipeline{std::move(products)};
    absorb(from, place);
  }

  void absorb(int32_t from, int32_t place) {
    ir::merge_origins(steps_[place].origins, steps_[from].origins);
    std::ranges::copy_if(after_[from], std::back_inserter(after_[place]),
                         [&](int32_t later) { return later > place; });
    gone_[from] = true;
  }

  void attach_epilogue(int32_t step) {
    if (auto found = find_producer(step, step))
      move_to(found->first, std::move(found->second), step);
  }

  /// Whether the epilogue writes the left operand of `second`, row for row as it reads `first`.
  bool feeds(const Product& first, const Nest& epilogue, const Product& second) const {
    const BufferId weights = second.a.buffer;
    const int64_t length = schedule_.buffers[weights].length;
    const Access* written = sole_access(epilogue, weights, length);
    const Access* read = sole_access(epilogue, first.result, length);
    const auto is_plain = [](const Product& p) {
      return p.groups() == 1 && p.layout.winograd_tile == 0;
    };
    return written != nullptr && read != nullptr && written->strides == read->strides &&
           can_be_tile(weights) &&
           schedule_.buffers[weights].dtype == schedule_.buffers[first.result].dtype &&
           second.b.buffer != weights && second.a.geometry.is_contiguous() &&
           second.a.geometry.numel() == length && second.depth() == first.columns &&
           second.rows() == first.rows() && is_plain(first) && is_plain(second) &&
           second.layout.form != ir::ProductLayout::Form::Depthwise;
  }

  void chain_attention(int32_t softmax) {
    if (after_[softmax].empty() || !is_softmax(std::get<Nest>(steps_[softmax].work))) return;
    const int32_t place = after_[softmax].front();
    if (pipeline(place) == nullptr || !can_wait(softmax, place, place)) return;
    const Product& second = pipeline(place)->products.front();
    // The second product may see the softmax's work only through its left operand.
    const std::vector<BufferId> reads = reads_of(steps_[place]);
    const auto is_read = [&](BufferId buffer) { return std::ranges::binary_search(reads, buffer); };
    if (std::ranges::count_if(writes_of(steps_[softmax]), is_read) != 1) return;

    auto found = find_producer(softmax, place);
    if (!found || pipeline(found->first)->products.size() != 1 ||
        pipeline(place)->products.size() != 1)
      return;
    if (!feeds(pipeline(found->first)->products.back(), found->second, second)) return;
    schedule_.buffers[second.a.buffer].space = Buffer::Space::Tile;
    move_to(found->first, std::move(found->second), place);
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
