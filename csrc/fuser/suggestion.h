#pragma once

#include <string>
#include <vector>

#include <braid/options.h>

namespace braid::fuser {

/// "; did you mean 'a' or 'b'?" for the candidates nearest to `word`, or nothing if none is near.
BRAID_API std::string suggestion(const std::string& word,
                                 const std::vector<std::string>& candidates);

}  // namespace braid::fuser
