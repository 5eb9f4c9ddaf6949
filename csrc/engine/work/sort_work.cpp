#include <algorithm>
#include <array>

#include "engine/work/sorting.h"
#include "engine/work/work.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace braid::engine {
namespace {

// Sorting so many takes some ten microseconds, which repays a thread.
constexpr int64_t kTaskElements = 1024;
constexpr int64_t kCyclesPerComparison = 8;  // half of them are mispredicted
// Threads that share a row each read all of it, so they are few and the row is long.
constexpr int64_t kMostParts = 8;
constexpr int64_t kLeastInAPart = 1 << 13;

/// A row's entries may be as large as the tensor, so they lie in the arena, and not in every
/// thread's scratch. A task takes whole rows, or a part of one: the elements in a range of keys.
template <typename T>
class SortWork final : public CopyableWork<SortWork<T>> {
 public:
  explicit SortWork(const schedule::Sort& sort, bool holds_bools = false)
      : sort_(sort), lists_bools_(holds_bools && sort.order.method == ir::SortMethod::Stable) {}

  void bind(CallLayout& call) override {
    source_ = call.address(sort_.source);
    result_ = call.address(sort_.result);
    length_ = call[sort_.source.geometry.sizes.back()];
    rows_ = call.sizes().numel(sort_.source.geometry.sizes) / length_;
    count_ = call[sort_.count];
    rows_a_task_ = std::max(ceil_div(kTaskElements, length_), ceil_div(rows_, call.threads()));
    const int64_t row_tasks = ceil_div(rows_, rows_a_task_);
    const bool by_radix = !lists_bools_ && sorts_by_radix(length_, sort_.order.method);
    parts_ = by_radix && count_ == length_
                 ? std::clamp<int64_t>(std::min(call.threads() / rows_, length_ / kLeastInAPart), 1,
                                       kMostParts)
                 : 1;
    this->tasks = row_tasks * parts_;
    this->cycles = rows_ * length_;
    if (lists_bools_) return;
    this->cycles *= kCyclesPerComparison * std::bit_width(static_cast<uint64_t>(count_));
    task_bytes_ =
        round_up((by_radix ? 2 : 1) * length_ * int64_t{sizeof(Entry)}, schedule::kCacheLine);
    entries_ = call.reserve(row_tasks * task_bytes_);
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const Range rows = Range::block(task / parts_, rows_a_task_, rows_);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* elements = reinterpret_cast<const T*>(source_.in(frame)) + row * length_;
      const std::span indices(reinterpret_cast<int64_t*>(result_.in(frame)) + row * count_, count_);
      if (lists_bools_) {
        list_places({reinterpret_cast<const uint8_t*>(elements), static_cast<size_t>(length_)},
                    sort_.order.descending, indices);
        continue;
      }
      auto* entries = reinterpret_cast<Entry*>(entries_.in(frame) + task / parts_ * task_bytes_);
      const Range own =
          parts_ > 1 ? fill_part(elements, task % parts_, entries) : fill(elements, entries);
      bring_to_front({entries + own.begin, entries + own.end}, entries + length_ + own.begin,
                     count_, sort_.order.method);
      for (int64_t i = own.begin; i < std::min(own.end, count_); ++i)
        indices[i] = entries[i].second;
    }
    return 0;
  }

 private:
  int64_t key(T element) const { return key_of(element) ^ (sort_.order.descending ? -1 : 0); }

  Range fill(const T* elements, Entry* entries) const {
    for (int64_t i = 0; i < length_; ++i) entries[i] = {key(elements[i]), i};
    return {0, length_};
  }

  /// Gives where the part lies in the sorted row. All parts draw their bounds from one sample.
  Range fill_part(const T* elements, int64_t part, Entry* entries) const {
    std::array<int64_t, 512> sample;
    const int64_t samples = std::ssize(sample);
    for (int64_t i = 0; i < samples; ++i) sample[i] = key(elements[i * length_ / samples]);
    std::ranges::sort(sample);
    const int64_t least = part == 0 ? INT64_MIN : sample[part * samples / parts_];
    const bool is_last = part + 1 == parts_;
    const int64_t bound = is_last ? 0 : sample[(part + 1) * samples / parts_];

    int64_t begin = 0;
    for (int64_t i = 0; i < length_; ++i) begin += key(elements[i]) < least;
    // A branch here would be mispredicted half of the time.
    Entry unwanted;
    int64_t end = begin;
    for (int64_t i = 0; i < length_; ++i) {
      const int64_t met = key(elements[i]);
      const bool is_own = (met >= least) & ((met < bound) | is_last);
      const std::array places{&unwanted, entries + end};
      *places[is_own] = {met, i};
      end += is_own;
    }
    return {begin, end};
  }

  const schedule::Sort& sort_;
  bool lists_bools_;
  Address source_;
  Address result_;
  Address entries_;
  int64_t length_ = 0;
  int64_t rows_ = 0;
  int64_t count_ = 0;
  int64_t rows_a_task_ = 0;
  int64_t parts_ = 1;  ///< of each row
  int64_t task_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Work> make_work(const schedule::Sort& sort, const Context& context) {
  switch (context.schedule.buffers[sort.source.buffer].dtype) {
    case ir::DType::Bool: return std::make_unique<SortWork<uint8_t>>(sort, /*holds_bools=*/true);
    case ir::DType::UInt8: return std::make_unique<SortWork<uint8_t>>(sort);
    case ir::DType::Int8: return std::make_unique<SortWork<int8_t>>(sort);
    case ir::DType::Int16: return std::make_unique<SortWork<int16_t>>(sort);
    case ir::DType::Int32: return std::make_unique<SortWork<int32_t>>(sort);
    case ir::DType::Int64: return std::make_unique<SortWork<int64_t>>(sort);
    case ir::DType::Float32: return std::make_unique<SortWork<float>>(sort);
    case ir::DType::Float64: return std::make_unique<SortWork<double>>(sort);
    default: broken_invariant("halves are widened before they are sorted");
  }
}

}  // namespace braid::engine
