#include "support/log.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <sstream>
#include <string>

#include <fmt/format.h>

namespace braid {
namespace {

constexpr std::array<std::string_view, 4> kTopics = {"graph", "ir", "llvm", "asm"};

unsigned requested_topics() {
  const char* setting = std::getenv("TORCH_BRAID_LOG");
  std::string list = setting != nullptr ? setting : "";
  for (char& c : list) c = c == ',' ? ' ' : static_cast<char>(std::tolower(c));

  unsigned topics = 0;
  std::istringstream words(list);
  for (std::string word; words >> word;) {
    if (const auto* topic = std::ranges::find(kTopics, word); topic != kTopics.end()) {
      topics |= 1U << (topic - kTopics.begin());
    } else if (word == "all") {
      topics = ~0U;
    } else {
      fmt::print(stderr, "TORCH_BRAID_LOG: '{}' is not one of graph, ir, llvm, asm, all\n", word);
    }
  }
  return topics;
}

}  // namespace

bool logging(Log topic) {
  static const unsigned topics = requested_topics();
  return (topics >> static_cast<unsigned>(topic) & 1U) != 0;
}

void log_section(std::string_view title, std::string_view text) {
  fmt::print(stderr, "==== braid: {} ====\n{}\n", title, text);
}

}  // namespace braid
