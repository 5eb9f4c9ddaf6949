#include "ops/fourier.h"

#include <numbers>

// With a length of outer * inner, sample n is (n / inner, n % inner) and bin k is (k % outer,
// k / outer). The first step transforms along `outer`. Real samples need only half of its results:
// the other bins are the conjugates of their mirror images. The second step transforms along
// `inner`, with the twiddle factors in its matrices.

namespace braid::ops {
namespace {

constexpr int64_t kLongestSum = 48;

/// The second step is complex, and so has two terms for each of these.
int64_t inner_factor(int64_t length) {
  int64_t inner = kLongestSum / 2;
  while (inner > 1 && (length % inner != 0 || 2 * inner * inner > length)) --inner;
  return inner;
}

class Steps {
 public:
  Steps(Value like, int64_t length) : graph_(*like->graph), type_(like->dtype), length_(length) {}

  Value forward(Value frames) const {
    const Size count = frames->shape[1];
    const Value halfway = ir::matmul(first(), ir::reshape(frames, {outer_, inner_ * count}));
    const Value all = ir::matmul(second(), ir::reshape(halfway, {kept_, 2 * inner_, count}));

    const Value bin = ir::iota(graph_, {length_ / 2 + 1, 1});
    const Value part = ir::iota(graph_, {2});
    const Value is_mirrored = rem(bin, outer_) >= kept_;
    const Value source = where(is_mirrored, length_ - bin, bin);
    const Value row = (rem(source, outer_) * 2 + part) * inner_ + source / outer_;
    return conjugated(ir::take(ir::reshape(all, {kept_ * 2 * inner_, count}), 0, ir::copy(row)),
                      bin, is_mirrored, part);
  }

  Value backward(Value spectrum) const {
    const Size count = spectrum->shape[2];
    const Value low = ir::iota(graph_, {kept_, 1, 1});
    const Value bin = low + ir::iota(graph_, {inner_}) * outer_;
    const Value is_mirrored = 2 * bin > length_;
    const Value part = ir::iota(graph_, {2, 1});
    const Value row = where(is_mirrored, length_ - bin, bin) * 2 + part;
    const Value rows = ir::reshape(spectrum, {spectrum->shape[0] * 2, count});
    const Value all = conjugated(ir::take(rows, 0, ir::copy(row)), bin, is_mirrored, part);

    const Value halfway = ir::matmul(ir::copy(ir::transpose(second(), 1, 2)),
                                     ir::reshape(all, {kept_, 2 * inner_, count}));
    // A result of the first step that is left out counts through its mirror image.
    const Value kept = ir::iota(graph_, {2 * kept_}) / 2;
    const Value weighted = ir::transpose(first(), 0, 1) *
                           where(equal(rem(2 * kept, outer_), 0), 1, ir::full(graph_, 2.0, type_));
    const Value frames =
        ir::matmul(ir::copy(weighted), ir::reshape(halfway, {2 * kept_, inner_ * count}));
    return ir::reshape(frames, {length_, count});
  }

 private:
  /// cos(2 pi turns / length + quarters pi / 2), exactly 0 wherever it should be.
  Value cosine(Value turns, Value quarters) const {
    const Value steps = rem(4 * turns + (quarters + 4) * length_, 4 * length_);
    const Value angle =
        ir::cast(steps, DType::Float64) * (std::numbers::pi / 2 / static_cast<double>(length_));
    return ir::cast(where(equal(rem(steps, 2 * length_), length_), 0, cos(angle)), type_);
  }

  /// [(k % outer, part), n / inner]
  Value first() const {
    const Value turns = ir::iota(graph_, {kept_, 1, 1}) * ir::iota(graph_, {outer_}) * inner_;
    return ir::copy(ir::reshape(cosine(turns, ir::iota(graph_, {2, 1})), {2 * kept_, outer_}));
  }

  /// [k % outer, (part, k / outer), (part, n % inner)]
  Value second() const {
    const Value bin =
        ir::iota(graph_, {kept_, 1, 1, 1, 1}) + ir::iota(graph_, {inner_, 1, 1}) * outer_;
    const Value quarters = ir::iota(graph_, {2, 1, 1, 1}) - ir::iota(graph_, {2, 1});
    return ir::copy(ir::reshape(cosine(bin * ir::iota(graph_, {inner_}), quarters),
                                {kept_, 2 * inner_, 2 * inner_}));
  }

  /// Negates the imaginary parts of mirrored bins. The first and the middle bin have none.
  Value conjugated(Value x, Value bin, Value is_mirrored, Value part) const {
    const Value is_imaginary = equal(part, 1);
    const auto for_each_frame = [](Value flags) {
      return ir::unsqueeze(ir::copy(flags), flags->rank());
    };
    return where(for_each_frame(is_imaginary & equal(rem(2 * bin, length_), 0)), 0,
                 where(for_each_frame(is_imaginary & is_mirrored), -x, x));
  }

  ir::Graph& graph_;
  DType type_;
  int64_t length_;
  int64_t inner_ = inner_factor(length_);
  int64_t outer_ = length_ / inner_;
  int64_t kept_ = outer_ / 2 + 1;  ///< results of the first step
};

}  // namespace

bool has_short_steps(int64_t length) {
  return length > 1 && length / inner_factor(length) <= kLongestSum;
}

Value spectrum_of(Value frames) { return Steps(frames, frames->shape[0].fixed()).forward(frames); }

Value frames_of(Value spectrum, int64_t length) {
  return Steps(spectrum, length).backward(spectrum);
}

}  // namespace braid::ops
