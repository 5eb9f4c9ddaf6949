#include <algorithm>
#include <cstdlib>

#include "engine/harness.h"
#include "ir/build_loop.h"

namespace braid::testing {
namespace {

using ir::Geometry;
using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Value;

/// Grows a program by random steps. Each value carries a bound on its magnitude, which is kept
/// within the integers that float32 holds exactly.
class Generator {
 public:
  Generator(Harness& harness, bool varies) : h_(harness), varies_(varies) {}

  void generate() {
    Shape shape(h_.draw(1, 4));
    do {
      for (Size& size : shape) size = random_size();
    } while (is_too_large(ir::numel(shape)));
    for (Size& size : shape) size = varies_ && h_.draw(0, 2) != 0 ? h_.symbol(size.fixed()) : size;
    add(fresh(shape), 3);

    static constexpr std::array kSteps = {
        &Generator::binary, &Generator::binary,  &Generator::binary, &Generator::view,
        &Generator::view,   &Generator::reshape, &Generator::reduce, &Generator::normalise,
        &Generator::scan,   &Generator::concat,  &Generator::take,   &Generator::write,
        &Generator::write,  &Generator::scatter, &Generator::matmul, &Generator::sort,
        &Generator::loop};
    for (int64_t steps = h_.draw(2, 12); steps > 0; --steps) {
      const Bounded x = pick();
      (this->*kSteps[h_.draw(0, kSteps.size() - 1)])(x.value, x.bound);
    }
    h_.graph().add_output(values_.back().value);
    for (int64_t more = h_.draw(0, 2); more > 0; --more) h_.graph().add_output(any().value);
    for (const Memory& memory : memories_) {
      if (memory.is_input) h_.graph().add_effect(memory.contents);
    }
  }

 private:
  static constexpr int64_t kMostElements = 40'000;

  struct Bounded {
    Value value;
    int64_t bound;
  };

  struct Memory {
    Value contents;
    Shape shape;
    bool is_input;
  };

  static bool is_too_large(const Size& elements) { return elements.at_hand() > kMostElements; }
  static int64_t most(const Size& size) { return size.range().most; }

  int64_t random_size() {
    static constexpr std::array kSizes = {1,  2,  2,  3,  3,  4,  4,  6,   7,   8,
                                          12, 16, 17, 32, 33, 48, 70, 300, 9001};
    return kSizes[h_.draw(0, kSizes.size() - 1)];
  }
  int64_t axis_of(Value x) { return h_.draw(0, x->rank() - 1); }
  Bounded any() { return values_[h_.draw(0, std::ssize(values_) - 1)]; }
  Bounded pick() { return h_.draw(0, 2) != 0 ? values_.back() : any(); }

  static Value small(Value x) { return ir::minimum(ir::maximum(x, -3), 3); }

  void add(Value value, int64_t bound) {
    if (is_too_large(value->numel())) return;
    values_.push_back(bound > 100 ? Bounded{ir::rem(value, 7), 7} : Bounded{value, bound});
  }

  ir::Axes random_order(int64_t rank) {
    ir::Axes order = ir::all_axes(rank);
    for (int64_t i = 1; i < rank; ++i) std::swap(order[i], order[h_.draw(0, i)]);
    return order;
  }

  Value fresh(const Shape& shape) {
    if (is_constant(shape) && h_.draw(0, 5) == 0) return h_.weight(shape);
    const ir::Axes order =
        h_.draw(0, 2) == 0 ? random_order(std::ssize(shape)) : ir::all_axes(std::ssize(shape));
    return ir::view(h_.flat_input(ir::numel(shape)), {shape, ir::dense_strides(shape, order)});
  }

  /// Something small that broadcasts to the shape.
  Value partner(Shape shape) {
    for (int tries = 0; tries < 3; ++tries) {
      const Bounded other = any();
      if (same(other.value->numel(), ir::numel(shape)))
        return ir::reshape(other.bound > 3 ? small(other.value) : other.value, shape);
    }
    for (Size& size : shape) size = h_.draw(0, 2) == 0 ? 1 : size;
    if (h_.draw(0, 5) == 0)
      return ir::cast(ir::rem(ir::iota(h_.graph(), shape), 4), ir::DType::Float32);
    return fresh(shape);
  }

  void binary(Value x, int64_t bound) {
    const Value y = partner(x->shape);
    switch (h_.draw(0, 3)) {
      case 0: add(x + y, bound + 3); break;
      case 1: add(y * x, bound * 3); break;
      case 2: add(ir::where(x < y, -x, y), bound + 3); break;
      default: add(ir::maximum(x, 1), bound); break;
    }
  }

  Geometry random_window(const Shape& shape) {
    Geometry window = Geometry::contiguous(shape);
    if (h_.draw(0, 3) == 0) return window;
    const int64_t axis = h_.draw(0, window.rank() - 1);
    const int64_t step = h_.draw(1, 3);
    const int64_t start = h_.draw(0, shape[axis].range().least - 1);
    const Size room = ceil_div(shape[axis] - start, step);
    return window.sliced(axis, start, (room - h_.draw(0, room.range().least - 1)).settled(), step);
  }

  void view(Value x, int64_t bound) {
    switch (h_.draw(0, 3)) {
      case 0: add(ir::view(x, random_window(x->shape)), bound); break;
      case 1: add(ir::flip(x, axis_of(x)), bound); break;
      default: add(ir::permute(x, random_order(x->rank())), bound); break;
    }
  }

  void reshape(Value x, int64_t bound) {
    Shape shape{x->numel()};
    for (int tries = 0; tries < 4; ++tries) {
      const Size factor = h_.draw(0, 2) == 0 ? x->shape[axis_of(x)] : random_size();
      if (const auto rest = exact_quotient(shape[0], factor)) {
        shape[0] = *rest;
        shape.emplace_back(factor);
      }
    }
    add(ir::reshape(x, shape), bound);
  }

  Op random_fold() { return std::array{Op::Add, Op::Max, Op::Min}[h_.draw(0, 2)]; }

  void reduce(Value x, int64_t bound) {
    add(ir::reduce(random_fold(), x, {axis_of(x), axis_of(x)}), bound * most(x->numel()));
  }

  void normalise(Value x, int64_t bound) {
    const ir::Axes axes{axis_of(x), h_.draw(0, 1) == 0 ? x->rank() - 1 : axis_of(x)};
    const Value shifted = ir::rem(x - ir::reduce(Op::Max, x, axes), 5);
    add(shifted + ir::reduce(Op::Add, shifted, axes), bound + 5 * most(x->numel()) + 5);
  }

  void scan(Value x, int64_t bound) {
    add(ir::scan(random_fold(), x, axis_of(x)), bound * most(x->numel()));
  }

  void concat(Value x, int64_t bound) {
    const int64_t axis = axis_of(x);
    const Value y = ir::expand(partner(x->shape), x->shape);
    switch (h_.draw(0, 2)) {
      case 0: add(ir::concat({y, x}, axis), bound + 3); break;
      case 1:
        add(ir::concat({ir::unsqueeze(x, x->rank()), ir::unsqueeze(y, x->rank())}, x->rank()),
            bound + 3);
        break;
      default: add(ir::pad(x, axis, h_.draw(0, 2), h_.draw(0, 2), 1.0), bound); break;
    }
  }

  Value random_indices(const Shape& shape, const Size& size) {
    const Value extent = ir::number(h_.graph(), size);
    const Value spread =
        ir::cast(fresh(shape) + 3, ir::DType::Int64) * 5 + ir::iota(h_.graph(), shape);
    return ir::check_index(ir::rem(spread, extent), extent);
  }

  void take(Value x, int64_t bound) {
    const int64_t axis = axis_of(x);
    add(ir::take(x, axis, random_indices({h_.draw(1, 20)}, x->shape[axis])), bound);
  }

  void sort(Value x, int64_t /*bound*/) {
    add(ir::cast(ir::argsort(x, h_.draw(1, x->shape.back().range().least), h_.draw(0, 1) == 0),
                 ir::DType::Float32),
        most(x->numel()));
  }

  Memory& memory_like(Value x) {
    if (!memories_.empty() && h_.draw(0, 2) != 0) return memories_.back();
    const bool is_input = h_.draw(0, 1) == 0;
    const Value contents = is_input ? h_.flat_input(x->numel()) : ir::owned_copy(small(x));
    add(ir::reshape(contents, x->shape), 3);
    return memories_.emplace_back(contents, x->shape, is_input);
  }

  void write(Value x, int64_t /*bound*/) {
    Memory& memory = memory_like(x);
    const Geometry window = random_window(memory.shape);
    const Value old = ir::view(memory.contents, window);
    const Value source = h_.draw(0, 3) == 0 ? ir::flip(old, axis_of(old)) : old;
    memory.contents = ir::update(memory.contents, window, small(source + partner(window.sizes)));
    add(ir::view(memory.contents, random_window(memory.shape)), 3);
  }

  void scatter(Value x, int64_t /*bound*/) {
    Memory& memory = memory_like(x);
    const int64_t axis = h_.draw(0, std::ssize(memory.shape) - 1);
    Shape shape = memory.shape;
    Shape index_shape = h_.draw(0, 1) == 0 ? shape : Shape(shape.size(), 1);
    shape[axis] = index_shape[axis] = h_.draw(1, 9);
    ir::Indexing indexing{{axis}, ir::all_axes(std::ssize(shape))};
    indexing.walks[axis] = -1;
    const Geometry whole = Geometry::contiguous(memory.shape);
    memory.contents = ir::scatter(memory.contents, whole, ir::expand(partner(shape), shape),
                                  {random_indices(index_shape, memory.shape[axis])}, indexing,
                                  h_.draw(0, 1) == 0 ? ir::Fold(ir::Op::Add) : std::nullopt);
    add(ir::view(memory.contents, whole), 1000);
    memory.contents = ir::update(memory.contents, whole, small(ir::view(memory.contents, whole)));
  }

  void matmul(Value x, int64_t bound) {
    if (x->rank() < 2) x = ir::unsqueeze(x, 0);
    Shape shape = x->shape;
    shape[x->rank() - 2] = shape.back();
    shape.back() = h_.draw(1, 40);
    if (is_too_large(ir::numel(shape)) || is_too_large(x->numel() * shape.back() / 20)) return;
    const Value y = ir::matmul(x, ir::expand(partner(shape), shape));
    add(h_.draw(0, 1) == 0 ? y : y + fresh({shape.back()}), 3 * bound * most(x->shape.back()) + 3);
  }

  void loop(Value x, int64_t /*bound*/) {
    if (x->rank() < 2) return;
    const Shape slice(x->shape.begin() + 1, x->shape.end());
    ir::LoopBuilder loop(h_.graph(), x->shape[0]);
    const Value state = loop.state(ir::expand(partner(slice), slice));
    const Value mixed = ir::flip(state, axis_of(state)) * partner(slice) + loop.element(x);
    const Value next = ir::rem(mixed - ir::reduce(Op::Max, mixed, {axis_of(mixed)}), 4);
    loop.finish({next});
    add(h_.draw(0, 1) == 0 ? loop.stacked(next) : loop.last(next), 3);
  }

  Harness& h_;
  bool varies_;
  std::vector<Bounded> values_;
  std::deque<Memory> memories_;
};

uint32_t setting(const char* name, uint32_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoul(text) : otherwise;
}

TEST(RandomPrograms, MatchTheReferenceInGuardedMemory) {
  const uint32_t first = setting("BRAID_FIRST_SEED", 0);
  for (uint32_t seed = first; seed < first + setting("BRAID_PROGRAMS", 150); ++seed) {
    SCOPED_TRACE(seed);
    Harness harness(seed);
    Generator(harness, /*varies=*/false).generate();
    ASSERT_TRUE(harness.matches_reference(1 + static_cast<int>(seed % 3)));
  }
}

/// Sizes of the same classes that are not much larger in all, and are often a class's least.
std::vector<int64_t> other_sizes(Harness& harness, std::vector<int64_t> values) {
  const int64_t grows = harness.draw(0, std::ssize(values));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const auto [least, most] = ir::size_class(values[i]);
    const int64_t limit = i == grows ? std::min(most, 2 * values[i]) : values[i];
    values[i] = harness.draw(0, 3) == 0 ? least : harness.draw(least, limit);
  }
  return values;
}

TEST(RandomPrograms, MatchAtTheOtherSizesThatTheirGuardsAllow) {
  const uint32_t first = setting("BRAID_FIRST_SEED", 0);
  int tried = 0;
  int served = 0;
  for (uint32_t seed = first; seed < first + setting("BRAID_PROGRAMS", 100); ++seed) {
    SCOPED_TRACE(seed);
    Harness harness(seed);
    Generator(harness, /*varies=*/true).generate();
    ASSERT_TRUE(harness.matches_reference(1 + static_cast<int>(seed % 3)));
    const std::span<const int64_t> planned = harness.sizes().symbol_values();
    const std::vector<int64_t> original(planned.begin(), planned.end());
    for (int round = 0; round < 3 && !original.empty(); ++round, ++tried) {
      const std::vector<int64_t> values = other_sizes(harness, original);
      if (!harness.serves(values)) continue;
      ASSERT_TRUE(harness.matches_at(values));
      ++served;
    }
  }
  EXPECT_GT(served, tried * 9 / 10);
}

}  // namespace
}  // namespace braid::testing
