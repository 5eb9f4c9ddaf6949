#pragma once

#include <memory>
#include <set>

#include <torch/csrc/jit/api/compilation_unit.h>

#include "fuser/graphs.h"
#include "support/error.h"

// The methods of a scripted class live in a compilation unit, which the class's objects keep alive
// and its type does not. A graph that creates such an object, or a file that describes the class,
// still needs them after the module that the class was loaded with has gone.
namespace braid::fuser {

using torch::jit::CompilationUnit;
using UnitPtr = std::shared_ptr<CompilationUnit>;

/// The deleter of a unit or a graph that keeps other units alive.
struct KeptUnits {
  void operator()(const auto* keeper) {
    delete keeper;
    units.clear();  // a deleter itself lasts as long as any weak pointer
  }

  /// Adds the units of the classes that a type or a graph mentions, other than `own`.
  void add(const TypePtr& type, const CompilationUnit* own);
  void add(Graph& graph, const CompilationUnit* own);

  std::set<UnitPtr> units;
};

template <typename T>
std::shared_ptr<T> make_keeper() {
  return {new T, KeptUnits()};
}

/// `keeper` must come from `make_keeper`.
template <typename T>
KeptUnits& kept_by(const std::shared_ptr<T>& keeper) {
  KeptUnits* kept = std::get_deleter<KeptUnits>(keeper);
  invariant(kept != nullptr, "only what make_keeper made keeps units alive");
  return *kept;
}

}  // namespace braid::fuser
