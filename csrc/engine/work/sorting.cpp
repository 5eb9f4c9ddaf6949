#include "engine/work/sorting.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

namespace braid::engine {
namespace {

// A shorter row does not repay clearing and summing 256 counts for each byte.
constexpr int64_t kShortestRadixSort = 128;
constexpr size_t kLongestCountedSort = 64;
// So many entries and their spare ones fit the smallest L2.
constexpr int64_t kEntriesInCache = 1 << 13;
// Eager's topk takes a heap for up to this part of a row. Ties come out as eager's only if Braid
// does the same.
constexpr int64_t kElementsPerHeapEntry = 64;

using Places = std::array<int64_t, 256>;

/// Moves the entries to `to`, in the order of one byte of their keys. Gives where each byte's end.
Places distribute(std::span<const Entry> entries, Entry* to, int64_t least, int shift) {
  const auto digit = [&](const Entry& entry) {
    return ((static_cast<uint64_t>(entry.first) - static_cast<uint64_t>(least)) >> shift) & 0xff;
  };
  Places places{};
  for (const Entry& entry : entries) ++places[digit(entry)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
  for (const Entry& entry : entries) to[places[digit(entry)]++] = entry;
  return places;
}

/// Counting what comes before each entry has no branch to mispredict.
void sort_by_counting(std::span<Entry> entries) {
  std::array<Entry, kLongestCountedSort> sorted;
  for (size_t i = 0; i < entries.size(); ++i) {
    size_t place = 0;
    for (size_t j = 0; j < i; ++j) place += entries[j].first <= entries[i].first;
    for (size_t j = i + 1; j < entries.size(); ++j) place += entries[j].first < entries[i].first;
    sorted[place] = entries[i];
  }
  std::copy_n(sorted.begin(), entries.size(), entries.begin());
}

/// One stable pass for each byte in which the keys differ. A row that outgrows the cache is first
/// cut into parts by its highest byte.
void radix_sort(std::span<Entry> entries, Entry* spare) {
  if (entries.size() <= kLongestCountedSort) return sort_by_counting(entries);
  if (std::ssize(entries) < kShortestRadixSort) return std::sort(entries.begin(), entries.end());
  int64_t least = entries[0].first;
  for (const Entry& entry : entries) least = std::min(least, entry.first);
  uint64_t used_bits = 0;
  for (const Entry& entry : entries)
    used_bits |= static_cast<uint64_t>(entry.first) - static_cast<uint64_t>(least);
  const int low = std::countr_zero(used_bits);
  const int high = std::bit_width(used_bits);

  if (std::ssize(entries) > kEntriesInCache && high - low > 8) {
    for (int64_t begin = 0; const int64_t end : distribute(entries, spare, least, high - 8)) {
      radix_sort({spare + begin, spare + end}, entries.data() + begin);
      std::copy(spare + begin, spare + end, entries.data() + begin);
      begin = end;
    }
    return;
  }
  Entry* from = entries.data();
  for (int shift = low; shift < high; shift += 8) {
    distribute({from, entries.size()}, spare, least, shift);
    std::swap(from, spare);
  }
  if (from != entries.data()) std::copy_n(from, entries.size(), entries.data());
}

/// A bit for each of up to 64 bools.
uint64_t bits_of(std::span<const uint8_t> bools) {
  constexpr uint64_t kLowSeven = 0x7f7f7f7f7f7f7f7f;
  constexpr uint64_t kGathersTopBits = 0x0002040810204081;
  std::array<uint64_t, 8> words{};
  bools.size() == 64 ? std::memcpy(words.data(), bools.data(), 64)
                     : std::memcpy(words.data(), bools.data(), bools.size());
  uint64_t bits = 0;
  for (int i = 0; i < 8; ++i) {
    const uint64_t tops = (((words[i] & kLowSeven) + kLowSeven) | words[i]) & ~kLowSeven;
    bits |= (tops * kGathersTopBits >> 56) << (8 * i);
  }
  return bits;
}

}  // namespace

bool sorts_by_radix(int64_t length, ir::SortMethod method) {
  return method == ir::SortMethod::Stable && length >= kShortestRadixSort;
}

void bring_to_front(std::span<Entry> entries, Entry* spare, int64_t count, ir::SortMethod method) {
  const auto first = entries.begin();
  const auto by_key = [](const Entry& a, const Entry& b) { return a.first < b.first; };
  if (method == ir::SortMethod::Stable) {
    radix_sort(entries, spare);
  } else if (count * kElementsPerHeapEntry <= std::ssize(entries)) {
    std::partial_sort(first, first + count, entries.end(), by_key);
  } else {
    std::nth_element(first, first + count - 1, entries.end(), by_key);
    if (method == ir::SortMethod::TopK) std::sort(first, first + count - 1, by_key);
  }
}

void list_places(std::span<const uint8_t> bools, bool first, std::span<int64_t> places) {
  auto next = places.begin();
  for (const bool wanted : {first, !first}) {
    for (size_t start = 0; start < bools.size() && next != places.end(); start += 64) {
      const size_t count = std::min<size_t>(bools.size() - start, 64);
      uint64_t bits = bits_of(bools.subspan(start, count));
      if (!wanted) bits ^= ~uint64_t{0} >> (64 - count);
      for (; bits != 0 && next != places.end(); bits &= bits - 1)
        *next++ = static_cast<int64_t>(start) + std::countr_zero(bits);
    }
  }
}

}  // namespace braid::engine
