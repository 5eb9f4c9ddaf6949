#include "support/error.h"

namespace braid {

void broken_invariant(std::string_view what, std::source_location where) {
  const std::string_view path = where.file_name();
  throw std::logic_error(fmt::format("internal error in Braid: {} ({}:{})", what,
                                     path.substr(path.rfind('/') + 1), where.line()));
}

}  // namespace braid
