#pragma once

#include <string>
#include <vector>

#include "fuser/graphs.h"
#include "support/compile_options.h"

// The lists of <braid/options.h> as tables, for code that takes options by name.
namespace braid::fuser {

template <typename Struct>
struct OptionField {
  std::string name;
  std::string meaning;
  std::string form;  ///< "flag", "integer", "text", "names" or "kinds"
  TypePtr type;      ///< of the values below
  IValue (*get)(const Struct&);
  void (*set)(Struct&, const IValue&);  ///< None leaves the field as it is
};

BRAID_API const std::vector<OptionField<Options>>& option_fields();

BRAID_API const std::vector<OptionField<CompileOptions>>& compile_option_fields();

}  // namespace braid::fuser
