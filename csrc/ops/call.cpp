#include "ops/call.h"

#include <algorithm>

namespace braid::ops {

const Argument& Call::operator[](int position) const {
  invariant(position < std::ssize(arguments), "a lowering reads only arguments of its schema");
  return arguments[position];
}

const Argument& Call::operator[](std::string_view name) const {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) broken_invariant(fmt::format("the schema has an argument '{}'", name));
  return arguments[found - names.begin()];
}

bool Call::has(std::string_view name) const { return std::ranges::count(names, name) > 0; }

const Argument& Call::optional(std::string_view name) const {
  static const auto* const none = new Argument();
  return has(name) ? (*this)[name] : *none;
}

bool Call::flag(std::string_view name) const {
  return !optional(name).is_none() && optional(name).boolean();
}

}  // namespace braid::ops
