#include "codegen/targets.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include "schedule/products/multiply_adds.h"

namespace braid::codegen {
namespace {

// The Makefile and CTest take the targets that they test from the lines with a name.
constexpr auto kTargets = std::to_array<NamedTarget>({
    {
        .name = "avx512bf16",
        .extends = "avx512",
        .adds = "avx512vnni avx512bf16",
        .vector_bytes = 64,
        .vector_registers = 32,
    },
    {
        .name = "avx512",
        .extends = "avx2",
        .adds = "avx512f avx512bw avx512dq avx512vl",
        .vector_bytes = 64,
        .vector_registers = 32,
    },
    {
        .name = "avx2",
        .extends = "portable",
        .adds = "avx2 fma f16c bmi bmi2 lzcnt movbe",
        .vector_bytes = 32,
        .vector_registers = 16,
        .llvm_cpu = "x86-64-v3",
    },
    {
        .name = "neon",
        .extends = "portable",
        .adds = "neon",
        .vector_bytes = 16,
        .vector_registers = 32,
    },
    {
        .name = "portable",
        .vector_bytes = 16,
        .vector_registers = 16,
        .llvm_cpu = "x86-64-v2",
    },
});

const NamedTarget& find_target(std::string_view name) {
  const auto* found = std::ranges::find(kTargets, name, &NamedTarget::name);
  if (found != kTargets.end()) return *found;
  std::vector<std::string_view> names(kTargets.size());
  std::ranges::transform(kTargets, names.begin(), &NamedTarget::name);
  throw std::invalid_argument(fmt::format("use one of {}", fmt::join(names, ", ")));
}

/// LLVM lists the features that the host lacks beside those that it has.
bool is_feature(llvm::StringRef name) {
  const auto needs_it = [&](const ir::MultiplyAdd& way) { return name.str() == way.feature; };
  return !name.empty() && (llvm::sys::getHostCPUFeatures().contains(name) ||
                           std::ranges::any_of(schedule::multiply_adds(), needs_it));
}

}  // namespace

schedule::Features NamedTarget::features() const {
  schedule::Features all = extends.empty() ? schedule::Features{} : find_target(extends).features();
  llvm::SmallVector<llvm::StringRef> names;
  llvm::SplitString(adds, names);
  for (const llvm::StringRef feature : names) all.insert(feature.str());
  return all;
}

std::span<const NamedTarget> named_targets() { return kTargets; }

schedule::Target parse_target(std::string_view text) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::StringRef(text).split(words, '+');
  const NamedTarget& named = find_target(words.front());
  schedule::Target target{.name = std::string(text),
                          .vector_bytes = named.vector_bytes,
                          .vector_registers = named.vector_registers,
                          .features = named.features()};
  for (const llvm::StringRef feature : llvm::drop_begin(words)) {
    if (!is_feature(feature))
      throw std::invalid_argument(fmt::format("'{}' is not a CPU feature", feature.str()));
    target.features.insert(feature.str());
  }
  return target;
}

std::string best_target_name(const schedule::Features& of_cpu) {
  const NamedTarget& widest = *std::ranges::find_if(kTargets, [&](const NamedTarget& target) {
    return std::ranges::includes(of_cpu, target.features());
  });
  std::string name(widest.name);
  schedule::Features named = widest.features();
  for (const ir::MultiplyAdd& way : schedule::multiply_adds()) {
    if (way.vector_bytes == widest.vector_bytes && of_cpu.contains(way.feature) &&
        named.emplace(way.feature).second) {
      name += fmt::format("+{}", way.feature);
    }
  }
  return name;
}

}  // namespace braid::codegen
