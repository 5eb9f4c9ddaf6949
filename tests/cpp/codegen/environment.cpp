#include <cstdlib>

#include <gtest/gtest.h>

#include "codegen/jit/compiler.h"

namespace braid::codegen {
namespace {

class Environment : public testing::Environment {
  void SetUp() override {
    setenv("TORCH_BRAID_CACHE_DIR", "off", /*overwrite=*/1);
    verify_modules();
  }
};

const auto* const kEnvironment = testing::AddGlobalTestEnvironment(new Environment);

}  // namespace
}  // namespace braid::codegen
