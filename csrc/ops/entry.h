#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "ops/call.h"

namespace braid::ops {

/// An op's formula. Several results are returned as an Argument::List.
using Lowering = std::function<Argument(const Call&)>;

/// A test of one argument. Before the first call, it holds only if the argument is a constant.
struct Condition {
  std::string_view argument;
  bool (*holds)(const Argument&);
  std::string_view expected;  ///< completes "train is not constant ...", as "false" does
};

Condition is_false(std::string_view argument);

/// The one number in an argument's data that the shape of an op's result depends on.
struct Measure {
  enum class Kind : uint8_t {
    Nonzero,   ///< how many elements are not zero
    Selected,  ///< the same, for the first mask in a list of indices
    Repeats,   ///< the sum, or -1 unless all are counts
    Bins,      ///< one more than the greatest, or -1 unless all are counts
  };

  std::string_view argument;
  Kind kind;
};

/// One schema of an op, and how it is compiled.
struct Overload {
  Lowering lowering;
  std::vector<Condition> conditions;  ///< that a node must meet to join a group
  std::string_view heading;           ///< in the list of supported ops; it decides nothing else
  std::optional<Measure> measure;     ///< that the lowering may ask for with `measured_extent`

  /// Runs the lowering, after the checks that all ops share.
  Argument lower(const Call& call) const;
};

/// What CPU autocast does to an op. The casts apply where torch has an autocast kernel for it.
enum class Autocast : uint8_t {
  None,
  ToHalf,
  ToFloat32,
  ToWidest,    ///< of the operands' dtypes, as type promotion does anyway
  InnerSteps,  ///< eager builds the op from others, which autocast acts on
};

/// How an op's results and operands share memory, where its schema does not tell.
enum class Aliasing : uint8_t {
  AsDeclared,
  ViewOrCopy,  ///< declared to be a view, but copies for some layouts or dtypes
  Undeclared,  ///< declared to give new tensors, but may give an operand or a view of one
  OnlyReads,   ///< torch assumes the worst of it, but it neither keeps nor writes an operand
  Unknown,     ///< runs other code, which may keep or write whatever it can reach
};

/// What an op does besides computing its results.
enum class Effect : uint8_t {
  AsDeclared,
  None,
  Random,       ///< draws from the global generator
  ChangesMode,  ///< changes how all later ops behave
};

/// How an op can run while a plan is made, with no kernel.
enum class Host : uint8_t {
  Structure,  ///< the interpreter's own work on lists, tuples and types; it has no operator
  Values,     ///< its overloads without tensors depend on their arguments and the modes alone
  Metadata,   ///< its overloads on tensors look only at their sizes, strides, dtype or device
  Element,    ///< its overloads on tensors turn the only element into a number
};

/// Arguments that an op writes, though its schema does not say so.
struct UndeclaredWrites {
  std::vector<std::string_view> arguments;
  std::optional<Condition> unless;
  bool bumps_versions = false;
};

/// All that Braid knows about one op. The facts hold for every overload, compiled or not.
struct Entry {
  /// The compiled ones, by overload name. That of the default overload is empty.
  std::map<std::string, Overload, std::less<>> overloads;
  std::vector<Host> host;

  Autocast autocast = Autocast::None;
  std::optional<Condition> autocast_unless;
  Aliasing aliasing = Aliasing::AsDeclared;
  UndeclaredWrites writes;
  Effect effect = Effect::AsDeclared;
  std::optional<Condition> effect_unless;

  bool keeps_dtype_and_shape = false;  ///< of its first argument, whatever the others are
  bool computes_sizes = false;         ///< traces use it on sizes, which they hold in 0-dim tensors
  bool is_rare = false;                ///< a branch that holds it is not expected to run

  const Overload* find(std::string_view overload) const;
  bool runs_on_host(Host how) const;
};

}  // namespace braid::ops
