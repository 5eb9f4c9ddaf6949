#pragma once

// Every option is declared here, once, as OPTION(type, name, default, meaning). The struct below,
// Python's keywords, torch.ops.braid.enable, the command's flags and saved files all follow from
// these lists. Hosts initialise the struct by position and by name, so a new option goes last.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#define BRAID_API __attribute__((visibility("default")))

// clang-format off

/// Which nodes form groups. Kinds are qualified, such as "aten::add".
#define BRAID_PARTITION_OPTIONS(OPTION)                                                            \
  OPTION(std::optional<std::set<std::string>>, only, {}, "fuse only these kinds of node")          \
  OPTION(std::set<std::string>, block, {}, "fuse none of these kinds of node")                     \
  OPTION(int64_t, min_group_size, 1, "form no group of fewer nodes, constants apart")              \
  OPTION(std::optional<int64_t>, max_group_size, {}, "form no group of more nodes")                \
  OPTION(int64_t, start_index, 0, "fuse no top-level node before this one")                        \
  OPTION(std::optional<int64_t>, end_index, {}, "fuse no top-level node from this one on")

/// How a group is compiled and run. A saved file holds those that differ from their defaults, so a
/// default here must never change.
#define BRAID_COMPILE_OPTIONS(OPTION)                                                              \
  OPTION(bool, strict, false, "fail where a group would fall back to its original ops")            \
  OPTION(bool, winograd, true, "let 3x3 convolutions use Winograd's algorithm")

/// Which numbers the weights are held in. The result is part of the graph, so none is saved.
#define BRAID_PRECISION_OPTIONS(OPTION)                                                            \
  OPTION(std::optional<std::string>, precision, {}, "hold the weights in bfloat16, int8 or int4")  \
  OPTION(std::vector<std::string>, keep_float32, {}, "do not lower the layers of these names")

#define BRAID_OPTIONS(OPTION)                                                                      \
  BRAID_PARTITION_OPTIONS(OPTION) BRAID_COMPILE_OPTIONS(OPTION) BRAID_PRECISION_OPTIONS(OPTION)

#define BRAID_OPTION_FIELD(type, name, initial, meaning) type name = initial;

namespace braid {

/// A function that is given invalid options throws std::invalid_argument.
struct BRAID_API Options {
  BRAID_OPTIONS(BRAID_OPTION_FIELD)
};

}  // namespace braid

// clang-format on
