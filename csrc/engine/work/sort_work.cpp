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

// Sorting so many takes some ten microseconds, which repays a thread.
constexpr int64_t kTaskElements = 1024;
constexpr int64_t kCyclesPerComparison = 8;  // half of them are mispredicted
// A shorter row does not repay clearing and summing 256 counts for each byte.
constexpr int64_t kShortestRadixSort = 128;
// Eager's topk takes a heap for up to this part of a row. Ties come out as eager's only if Braid
// does the same.
constexpr int64_t kElementsPerHeapEntry = 64;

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
  return method == ir::SortMethod::Stable && length >= kShortestRadixSort;
}

/// A radix sort also uses as much memory again, after the entries.
void bring_to_front(std::span<Entry> entries, int64_t count, ir::SortMethod method) {
  const auto first = entries.begin();
  const auto by_key = [](const Entry& a, const Entry& b) { return a.first < b.first; };
  if (sorts_by_radix(std::ssize(entries), method)) {
    radix_sort(entries, {entries.data() + entries.size(), entries.size()});
  } else if (method == ir::SortMethod::Stable) {
    std::sort(first, entries.end());
  } else if (count * kElementsPerHeapEntry <= std::ssize(entries)) {
    std::partial_sort(first, first + count, entries.end(), by_key);
  } else {
    std::nth_element(first, first + count - 1, entries.end(), by_key);
    if (method == ir::SortMethod::TopK) std::sort(first, first + count - 1, by_key);
  }
}

/// A row's entries may be as large as the tensor, so they lie in the arena, once for each task, and
/// not in every thread's scratch.
template <typename T>
class SortWork final : public CopyableWork<SortWork<T>> {
 public:
  explicit SortWork(const schedule::Sort& sort) : sort_(sort) {}

  void bind(CallLayout& call) override {
    source_ = call.address(sort_.source);
    result_ = call.address(sort_.result);
    length_ = call[sort_.source.geometry.sizes.back()];
    rows_ = call.sizes().numel(sort_.source.geometry.sizes) / length_;
    count_ = call[sort_.count];
    rows_a_task_ = std::max(ceil_div(kTaskElements, length_), ceil_div(rows_, call.threads()));
    this->tasks = ceil_div(rows_, rows_a_task_);
    this->cycles =
        rows_ * length_ * kCyclesPerComparison * std::bit_width(static_cast<uint64_t>(count_));
    const int64_t copies = sorts_by_radix(length_, sort_.order.method) ? 2 : 1;
    task_bytes_ =
        round_up(copies * length_ * static_cast<int64_t>(sizeof(Entry)), schedule::kCacheLine);
    entries_ = call.reserve(this->tasks * task_bytes_);
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const std::span entries(reinterpret_cast<Entry*>(entries_.in(frame) + task * task_bytes_),
                            length_);
    const Range rows = Range::block(task, rows_a_task_, rows_);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* elements = reinterpret_cast<const T*>(source_.in(frame)) + row * length_;
      for (int64_t i = 0; i < length_; ++i)
        entries[i] = {sort_.order.descending ? ~key_of(elements[i]) : key_of(elements[i]), i};
      bring_to_front(entries, count_, sort_.order.method);
      int64_t* indices = reinterpret_cast<int64_t*>(result_.in(frame)) + row * count_;
      for (int64_t i = 0; i < count_; ++i) indices[i] = entries[i].second;
    }
    return 0;
  }

 private:
  const schedule::Sort& sort_;
  Address source_;
  Address result_;
  Address entries_;
  int64_t length_ = 0;
  int64_t rows_ = 0;
  int64_t count_ = 0;
  int64_t rows_a_task_ = 0;
  int64_t task_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Work> make_work(const schedule::Sort& sort, const Context& context) {
  switch (context.schedule.buffers[sort.source.buffer].dtype) {
    case ir::DType::Bool:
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
