#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "engine/work/work.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace braid::engine {
namespace {

constexpr int64_t kTaskElements = 1024;

/// A key and the element's index, which breaks ties and so makes any sort stable.
using Entry = std::pair<int64_t, int64_t>;

/// An integer that orders as the element does, with NaN last and both zeros equal.
template <typename T>
int64_t key_of(T element) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(element)) return std::numeric_limits<int64_t>::max();
    const auto magnitude = std::bit_cast<int64_t>(std::abs(static_cast<double>(element)));
    return element < 0 ? -magnitude : magnitude;
  } else {
    return element;
  }
}

template <typename T>
class SortWork final : public Work {
 public:
  SortWork(const schedule::Sort& sort, const Context& context)
      : source_(context.schedule, sort.source),
        result_(context.schedule, sort.result, 0),
        length_(sort.source.geometry.sizes.back()),
        rows_(sort.source.geometry.numel() / length_),
        rows_a_task_(ceil_div(kTaskElements, length_)),
        count_(sort.count),
        descending_(sort.descending) {
    tasks = ceil_div(rows_, rows_a_task_);
    cycles = rows_ * length_ * 8 * std::bit_width(static_cast<uint64_t>(count_));
    scratch_bytes = length_ * static_cast<int64_t>(sizeof(Entry));
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const std::span entries(reinterpret_cast<Entry*>(frame.scratch), length_);
    const Range rows = Range::block(task, rows_a_task_, rows_);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* elements = reinterpret_cast<const T*>(source_.in(frame)) + row * length_;
      for (int64_t i = 0; i < length_; ++i)
        entries[i] = {descending_ ? ~key_of(elements[i]) : key_of(elements[i]), i};
      if (count_ * 8 < length_) {
        std::partial_sort(entries.begin(), entries.begin() + count_, entries.end());
      } else {
        std::sort(entries.begin(), entries.end());
      }
      int64_t* indices = reinterpret_cast<int64_t*>(result_.in(frame)) + row * count_;
      for (int64_t i = 0; i < count_; ++i) indices[i] = entries[i].second;
    }
    return 0;
  }

 private:
  Address source_;
  Address result_;
  int64_t length_;
  int64_t rows_;
  int64_t rows_a_task_;
  int64_t count_;
  bool descending_;
};

}  // namespace

std::unique_ptr<Work> make_work(const schedule::Sort& sort, const Context& context) {
  switch (context.schedule.buffers[sort.source.buffer].dtype) {
    case ir::DType::Bool:
    case ir::DType::UInt8: return std::make_unique<SortWork<uint8_t>>(sort, context);
    case ir::DType::Int8: return std::make_unique<SortWork<int8_t>>(sort, context);
    case ir::DType::Int16: return std::make_unique<SortWork<int16_t>>(sort, context);
    case ir::DType::Int32: return std::make_unique<SortWork<int32_t>>(sort, context);
    case ir::DType::Int64: return std::make_unique<SortWork<int64_t>>(sort, context);
    case ir::DType::Float32: return std::make_unique<SortWork<float>>(sort, context);
    case ir::DType::Float64: return std::make_unique<SortWork<double>>(sort, context);
    default: broken_invariant("halves are widened before they are sorted");
  }
}

}  // namespace braid::engine
