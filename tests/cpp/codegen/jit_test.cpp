#include "codegen/jit.h"

#include <filesystem>
#include <fstream>
#include <thread>

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/disk_cache.h"
#include "codegen/jit/compiler.h"
#include "codegen/jit/memory_cache.h"
#include "codegen/primitive.h"
#include "support/counters.h"

namespace braid::codegen {
namespace {

namespace fs = std::filesystem;

Source returning(int number) {
  return {fmt::format("return {}", number), [=](llvm::Module& module, const std::string& name) {
            llvm::IRBuilder<> b(module.getContext());
            auto* function = llvm::Function::Create(llvm::FunctionType::get(b.getInt32Ty(), false),
                                                    llvm::Function::ExternalLinkage, name, module);
            b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
            b.CreateRet(b.getInt32(number));
          }};
}

int call(const std::shared_ptr<const MachineCode>& code) {
  return reinterpret_cast<int (*)()>(code->entry())();
}

int compile_and_call(int number) { return call(compile(std::vector{returning(number)}, 2)[0]); }

bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) _exit(check() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Jit, CompilesEachKeyOnceAcrossThreads) {
  reset_counters();
  const std::vector sources = {returning(1), returning(2), returning(1), returning(3)};
  {
    std::vector<std::jthread> callers;
    for (int i = 0; i < 4; ++i) {
      callers.emplace_back([&] {
        const auto codes = compile(sources, 3);
        EXPECT_EQ(codes[0], codes[2]);
        EXPECT_EQ(call(codes[0]) * 100 + call(codes[1]) * 10 + call(codes[3]), 123);
      });
    }
  }
  EXPECT_EQ(read_counters()["kernels_compiled"], 3);
}

TEST(Jit, PassesOnAnEmittersErrorAndCarriesOn) {
  const Source broken{"broken", [](auto&, auto&) { throw std::domain_error("no"); }};
  EXPECT_THROW(compile(std::vector{returning(10), broken}, 2), std::domain_error);
  EXPECT_EQ(compile_and_call(11), 11);
}

TEST(Jit, WorksInAChildForkedDuringACompile) {
  const std::jthread busy([](const std::stop_token& stop) {
    for (int number = 1000; !stop.stop_requested(); ++number) {
      compile_and_call(number);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  });
  for (int i = 0; i < 5; ++i)
    EXPECT_TRUE(holds_in_child([] { return compile_and_call(20) == 20; }));
}

TEST(Compiler, KeepsNothingFromOneKernelToTheNext) {
  Compiler used;
  for (const ir::Op op : {ir::Op::Sin, ir::Op::Exp, ir::Op::Log, ir::Op::Neg, ir::Op::Cos}) {
    const Source source = primitive_source(op, ir::DType::Float64, {ir::DType::Float64}, 8);
    EXPECT_TRUE(used.object_file(source) == Compiler().object_file(source));
  }
}

TEST(MemoryCache, KeepsRecentCodeAndFindsCodeInUse) {
  struct Nothing : MachineCode {
    void* entry() const override { return nullptr; }
  };
  MemoryCache cache(2);
  const MemoryCache::Code in_use = std::make_shared<Nothing>();
  cache.insert("in use", in_use);
  for (const char* key : {"old", "recent", "newest"})
    cache.insert(key, std::make_shared<Nothing>());
  EXPECT_EQ(cache.find("old"), nullptr);
  EXPECT_NE(cache.find("recent"), nullptr);
  EXPECT_EQ(cache.find("in use"), in_use);
}

class OnDisk : public testing::Test {
 protected:
  ~OnDisk() override { fs::remove_all(root); }

  fs::path only_entry() const {
    for (const auto& file : fs::recursive_directory_iterator(directory)) {
      if (file.is_regular_file()) return file;
    }
    return {};
  }

  const fs::path root = fs::path(testing::TempDir()) / fmt::format("braid-cache-test-{}", getpid());
  const fs::path directory = root / "cache";
  const DiskCache cache{directory, "this build"};
};

TEST_F(OnDisk, SecondProcessCompilesNothing) {
  const auto counts = [&](int64_t compiled, int64_t loaded) {
    return holds_in_child([&] {
      setenv("TORCH_BRAID_CACHE_DIR", directory.c_str(), 1);
      reset_counters();
      return compile_and_call(30) == 30 && read_counters()["kernels_compiled"] == compiled &&
             read_counters()["kernels_loaded"] == loaded;
    });
  };
  EXPECT_TRUE(counts(1, 0));
  EXPECT_TRUE(counts(0, 1));
  fs::resize_file(only_entry(), 100);
  EXPECT_TRUE(counts(1, 0));
  EXPECT_TRUE(counts(0, 1));
}

TEST_F(OnDisk, FollowsXdgUnlessMovedOrTurnedOff) {
  EXPECT_TRUE(holds_in_child([&] {
    const auto located = [] { return DiskCache::from_environment().status().directory; };
    const bool is_off = located().empty();
    unsetenv("TORCH_BRAID_CACHE_DIR");
    setenv("XDG_CACHE_HOME", root.c_str(), 1);
    const bool follows_xdg = located() == root / "torch-braid";
    setenv("XDG_CACHE_HOME", "relative", 1);
    setenv("HOME", root.c_str(), 1);
    return is_off && follows_xdg && located() == root / ".cache/torch-braid";
  }));
}

TEST_F(OnDisk, OtherBuildsAndKeysMiss) {
  cache.write("key", "code");
  EXPECT_EQ(cache.read("key"), "code");
  EXPECT_EQ(cache.read("other key"), std::nullopt);
  EXPECT_EQ(DiskCache(directory, "other build").read("key"), std::nullopt);
}

TEST_F(OnDisk, AnyDamagedByteIsAMiss) {
  cache.write("key", "code");
  for (int place = 0; place < static_cast<int>(fs::file_size(only_entry())); ++place) {
    std::fstream(only_entry()).seekp(place).put('?');
    EXPECT_EQ(cache.read("key"), std::nullopt);
    cache.write("key", "code");
  }
}

TEST_F(OnDisk, WhatOthersCanWriteIsNotUsed) {
  cache.write("key", "code");
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
  for (const fs::path& path : {only_entry(), only_entry().parent_path(), directory}) {
    fs::permissions(path, fs::perms::group_write, fs::perm_options::add);
    EXPECT_EQ(cache.read("key"), std::nullopt);
    EXPECT_EQ(cache.status().problem.empty(), path != directory);
    fs::permissions(path, fs::perms::group_write, fs::perm_options::remove);
    EXPECT_EQ(cache.read("key"), "code");
  }
}

TEST_F(OnDisk, UnusableFolderIsOnlyAMiss) {
  fs::create_directories(root);
  std::ofstream(directory) << "a file";
  cache.write("key", "code");
  EXPECT_EQ(cache.read("key"), std::nullopt);
  EXPECT_FALSE(cache.status().problem.empty());
}

TEST_F(OnDisk, StaysWithinItsCapacity) {
  const DiskCache small(directory, "this build", 64'000);
  for (int i = 0; i < 300; ++i) small.write(std::to_string(i), std::string(1000, 'x'));
  EXPECT_LE(small.status().bytes, 64'000);
  EXPECT_GE(small.status().entries, 32);
}

TEST_F(OnDisk, ReadersNeverSeeHalfOfAWrite) {
  const std::string code(100'000, 'x');
  cache.write("key", code);
  std::vector<std::jthread> users;
  for (int i = 0; i < 4; ++i) {
    users.emplace_back([&] {
      for (int round = 0; round < 20; ++round) {
        cache.write("key", code);
        EXPECT_TRUE(cache.read("key") == code);
      }
    });
  }
}

}  // namespace
}  // namespace braid::codegen
