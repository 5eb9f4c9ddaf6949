#pragma once

#include <vector>

#include "ir/graph.h"

namespace braid::schedule {

/// For each node, whether it is an image whose rounding errors cannot show in an output, even if
/// they are several times eager's and have spread from a pixel to its neighbours. That is so if
/// every path from it goes through an average of the whole image, magnifies no error before or
/// after that, and singles out no part of the image before it.
std::vector<bool> find_averaged_images(const ir::Graph& graph);

}  // namespace braid::schedule
