#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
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

/// One stable pass for each byte in which the keys differ. `spare` is as long as `entries`.
void radix_sort(std::span<Entry> entries, std::span<Entry> spare) {
  const auto least = static_cast<uint64_t>(std::ranges::min(entries).first);
  const auto rank = [&](const Entry& entry) { return static_cast<uint64_t>(entry.first) - least; };
  uint64_t used_bits = 0;
  for (const Entry& entry : entries) used_bits |= rank(entry);

  std::span<Entry> from = entries;
  for (int shift = used_bits == 0 ? 64 : std::countr_zero(used_bits);
       shift < 64 - std::countl_zero(used_bits); shift += 8) {
    const auto digit = [&](const Entry& entry) { return (rank(entry) >> shift) & 0xff; };
    std::array<int64_t, 256> places{};
    for (const Entry& entry : from) ++places[digit(entry)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
    for (const Entry& entry : from) spare[places[digit(entry)]++] = entry;
    std::swap(from, spare);
  }
  if (from.data() != entries.data()) std::ranges::copy(from, entries.begin());
}

bool sorts_by_radix(int64_t length, ir::SortMethod method) {
  return method == ir::SortMethod::Stable && length >= 128;
}

/// A radix sort also uses as much memory again, after the entries.
void bring_to_front(std::span<Entry> entries, int64_t count, ir::SortMethod method) {
  const auto first = entries.begin();
  const auto by_key = [](const Entry& a, const Entry& b) { return a.first < b.first; };
  if (sorts_by_radix(std::ssize(entries), method)) {
    radix_sort(entries, {entries.data() + entries.size(), entries.size()});
  } else if (method == ir::SortMethod::Stable) {
    std::sort(first, entries.end());
  } else if (count * 64 <= std::ssize(entries)) {
    std::partial_sort(first, first + count, entries.end(), by_key);
  } else {
    std::nth_element(first, first + count - 1, entries.end(), by_key);
    if (method == ir::SortMethod::TopK) std::sort(first, first + count - 1, by_key);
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
        order_(sort.order) {
    tasks = ceil_div(rows_, rows_a_task_);
    cycles = rows_ * length_ * 8 * std::bit_width(static_cast<uint64_t>(count_));
    const int64_t copies = sorts_by_radix(length_, order_.method) ? 2 : 1;
    scratch_bytes = copies * length_ * static_cast<int64_t>(sizeof(Entry));
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const std::span entries(reinterpret_cast<Entry*>(frame.scratch), length_);
    const Range rows = Range::block(task, rows_a_task_, rows_);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* elements = reinterpret_cast<const T*>(source_.in(frame)) + row * length_;
      for (int64_t i = 0; i < length_; ++i)
        entries[i] = {order_.descending ? ~key_of(elements[i]) : key_of(elements[i]), i};
      bring_to_front(entries, count_, order_.method);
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
  ir::ArgSort order_;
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
