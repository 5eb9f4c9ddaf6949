#include <utility>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

/// Each piece takes time and memory to plan. No model comes near this, but a wrong argument can.
constexpr int64_t kMostPieces = 100'000;

/// The length of a list is part of the program, so a plan has it as a constant.
int64_t checked_count(const Size& pieces) {
  require(guard(pieces > 0) && guard(pieces <= kMostPieces), "cannot split into {} pieces", pieces);
  return pieces.fixed();
}

Size split_length(const Call& call) { return call.self().size(call["dim"].integer()); }

Argument split_into(const Call& call, const Shape& lengths) {
  std::vector<Tensor> pieces;
  Size start = 0;
  for (const Size& length : lengths) {
    pieces.push_back(narrow(call.self(), call["dim"].integer(), start, length));
    start += length;
  }
  require(guard(start == split_length(call)), "sizes {} do not add up to {}", lengths,
          split_length(call));
  return pieces;
}

/// `count` pieces of `length`, but for the last, which takes what is left.
Argument split_with_rest(const Call& call, int64_t count, const Size& length) {
  Shape lengths(count, length);
  lengths.back() = split_length(call) - length * (count - 1);
  return split_into(call, lengths);
}

Argument split_evenly(const Call& call, const Size& length) {
  const Size total = split_length(call);
  require(guard(length > 0) || (guard(length == 0) && same(total, 0)),
          "cannot split into pieces of size {}", length);
  const int64_t count = guard(length >= total) ? 1 : checked_count(ceil_div(total, length));
  return split_with_rest(call, count, length);
}

Argument split(const Call& call) {
  return call[1].is_list() ? split_into(call, call[1].sizes()) : split_evenly(call, call[1].size());
}

Argument chunk(const Call& call) {
  const int64_t chunks = checked_count(call["chunks"].integer());
  const Size total = split_length(call);
  // Pieces that are known to be equal can share a loop.
  if (guard(total % chunks == 0)) return split_into(call, Shape(chunks, total / chunks));
  const Size length = ceil_div(total, chunks);
  // A short axis gives fewer pieces than were asked for.
  const bool gives_all = guard(length * (chunks - 1) < total);
  return gives_all ? split_with_rest(call, chunks, length) : split_evenly(call, length);
}

Argument split_into_sections(const Call& call) {
  // Each section adds a term to the starts of all later ones, so planning would grow as the square.
  constexpr int64_t kMostFreeSections = 32;
  const int64_t sections = checked_count(call["sections"].integer());
  Size total = split_length(call);
  if (sections > kMostFreeSections) total = total.fixed();
  Shape lengths;
  Size left = total;
  for (int64_t k = 1; k < sections; ++k)
    left -= lengths.emplace_back(ceil_div(total - k + 1, sections));
  lengths.push_back(left);
  return split_into(call, lengths);
}

Argument split_at_indices(const Call& call) {
  Shape ends = call["indices"].sizes();
  ends.push_back(split_length(call));
  std::vector<Tensor> pieces;
  Size start = 0;
  for (const Size& end : ends)
    pieces.push_back(slice(call.self(), call["dim"].integer(), std::exchange(start, end), end));
  return pieces;
}

Argument unbind(const Call& call) {
  const int64_t count = same(split_length(call), 0) ? 0 : checked_count(split_length(call));
  std::vector<Tensor> pieces(count);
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
