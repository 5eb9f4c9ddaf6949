#include <utility>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/views.h"
#include "support/arithmetic.h"

namespace braid::ops {
namespace {

/// Each piece takes time and memory to plan. No model comes near this, but a wrong argument can.
constexpr int64_t kMostPieces = 100'000;

int64_t checked_count(int64_t pieces) {
  require(pieces > 0 && pieces <= kMostPieces, "cannot split into {} pieces", pieces);
  return pieces;
}

int64_t split_length(const Call& call) { return call.self().size(call["dim"].integer()); }

Argument split_into(const Call& call, const Shape& lengths) {
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    pieces.push_back(narrow(call.self(), call["dim"].integer(), start, length));
    start += length;
  }
  require(start == split_length(call), "sizes {} do not add up to {}", lengths, split_length(call));
  return pieces;
}

/// Pieces of `length`, and a shorter one if something is left.
Argument split_evenly(const Call& call, int64_t length) {
  const int64_t total = split_length(call);
  require(length > 0 || (length == 0 && total == 0), "cannot split into pieces of size {}", length);
  if (length >= total) return split_into(call, {total});
  Shape lengths(checked_count(ceil_div(total, length)), length);
  lengths.back() = total - length * (std::ssize(lengths) - 1);
  return split_into(call, lengths);
}

Argument split(const Call& call) {
  return call[1].is_list() ? split_into(call, call[1].integers())
                           : split_evenly(call, call[1].integer());
}

Argument chunk(const Call& call) {
  const int64_t chunks = checked_count(call["chunks"].integer());
  const int64_t total = split_length(call);
  return total == 0 ? split_into(call, Shape(chunks, 0))
                    : split_evenly(call, ceil_div(total, chunks));
}

Argument split_into_sections(const Call& call) {
  const int64_t sections = checked_count(call["sections"].integer());
  const int64_t total = split_length(call);
  Shape lengths(sections, total / sections);
  for (int64_t k = 0; k < total % sections; ++k) ++lengths[k];
  return split_into(call, lengths);
}

Argument split_at_indices(const Call& call) {
  std::vector<int64_t> ends = call["indices"].integers();
  ends.push_back(split_length(call));
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t end : ends)
    pieces.push_back(slice(call.self(), call["dim"].integer(), std::exchange(start, end), end));
  return pieces;
}

Argument unbind(const Call& call) {
  const int64_t count = split_length(call);
  std::vector<Tensor> pieces(count > 0 ? checked_count(count) : 0);
  for (int64_t index = 0; index < count; ++index)
    pieces[index] = select(call.self(), call["dim"].integer(), index);
  return pieces;
}

}  // namespace

void define_splits(Table& table) {
  table.begin_heading("Views");
  table.define("split split.Tensor split.sizes split_with_sizes", split);
  table.define("unsafe_split.Tensor unsafe_split_with_sizes", split).aliasing(Aliasing::Undeclared);
  table.define("chunk", chunk);
  table.define("unsafe_chunk", chunk).aliasing(Aliasing::Undeclared);
  table.define("tensor_split.sections", split_into_sections);
  table.define("tensor_split.indices", split_at_indices);
  table.define("unbind.int", unbind);
}

}  // namespace braid::ops
