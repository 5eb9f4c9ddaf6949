#include "ops/call.h"

#include <algorithm>

namespace braid::ops {

const Argument& Call::operator[](int position) const {
  static const auto* const none = new Argument();
  return position < std::ssize(arguments) ? arguments[position] : *none;
}

const Argument& Call::operator[](std::string_view name) const {
  return (*this)[static_cast<int>(std::ranges::find(names, name) - names.begin())];
}

bool Call::has(std::string_view name) const { return std::ranges::count(names, name) > 0; }

}  // namespace braid::ops
