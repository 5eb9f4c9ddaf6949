#pragma once

#include <functional>
#include <optional>

#include "fuser/settings.h"

namespace braid::fuser {

struct NormalizeHooks {
  /// The constant that replaces a prim::GetAttr of the new graph, if any.
  std::function<std::optional<IValue>(Node* read)> attribute;
  /// Whether fusion groups are inlined like calls.
  bool dissolve_groups = false;
  /// Whether the bodies of deferred calls become blocks, until `close_deferred_calls`.
  bool open_deferred_calls = false;
  /// Hears of each node that is copied. `index` is the place in the source of the top-level node
  /// that it is, or lies in, or was called by. Checks have no place of their own.
  std::function<void(const Node* original, Node* copy, int64_t index)> copied;
};

/// A copy of `source` with calls inlined, tuples looked through, and tests of known types and
/// arithmetic and branches on scalar constants folded. No tensor op is added, dropped or changed,
/// which sets it apart from torch's own passes: they drop `* 1`, merge equal tensors, and are
/// quadratic. The copy comes from `make_keeper`.
BRAID_API GraphPtr normalize(Graph& source, const NormalizeHooks& hooks = {});

}  // namespace braid::fuser
