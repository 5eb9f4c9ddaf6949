#include "fuser/suggestion.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/jit/frontend/edit_distance.h>

namespace braid::fuser {
namespace {

constexpr size_t kMostSuggestions = 3;
// Swapping two letters takes two edits, so even the shortest word is allowed that many.
constexpr size_t kEditsOfASwap = 2;
constexpr size_t kLettersPerEdit = 3;

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

}  // namespace

std::string suggestion(const std::string& word, const std::vector<std::string>& candidates) {
  const std::string wanted = lower_case(word);
  size_t least = std::max(kEditsOfASwap, word.size() / kLettersPerEdit);
  std::vector<std::string> nearest;
  for (const std::string& candidate : candidates) {
    const size_t distance =
        torch::jit::ComputeEditDistance(wanted.c_str(), lower_case(candidate).c_str(), least);
    if (distance < least) nearest.clear();
    least = std::min(least, distance);
    if (distance == least && nearest.size() < kMostSuggestions) nearest.push_back(candidate);
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", fmt::join(nearest, "' or '"));
}

}  // namespace braid::fuser
