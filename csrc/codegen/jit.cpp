#include "codegen/jit.h"

#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>
#include <unordered_map>

#include <pthread.h>

#include "codegen/disk_cache.h"
#include "codegen/jit/compiler.h"
#include "codegen/jit/loader.h"
#include "codegen/jit/memory_cache.h"
#include "support/counters.h"
#include "support/log.h"

namespace braid::codegen {
namespace {

using Code = MemoryCache::Code;

/// Enough for a few whole models, at a page or two each.
constexpr size_t kRecentKernels = 512;

/// Calls `work(worker, item)` for each item, on threads that end with the call. A pool would not
/// survive a fork.
void share_out(size_t items, size_t workers, const std::function<void(size_t, size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> errors(workers);
  const auto drain = [&](size_t worker) {
    try {
      for (size_t item = next++; item < items; item = next++) work(worker, item);
    } catch (...) {
      errors[worker] = std::current_exception();
      next = items;
    }
  };
  {
    std::vector<std::jthread> helpers;
    try {
      for (size_t worker = 1; worker < workers; ++worker) helpers.emplace_back(drain, worker);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
    drain(0);
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

Code load_or_compile(const Source& source, const DiskCache& disk,
                     std::unique_ptr<Compiler>& compiler) {
  const bool must_show_work = logging(Log::Llvm) || logging(Log::Asm);
  if (const auto stored = must_show_work ? std::nullopt : disk.read(source.key)) {
    count(Counter::KernelsLoaded);
    return load(*stored);
  }
  if (!compiler) compiler = std::make_unique<Compiler>();
  const std::string object_file = compiler->object_file(source);
  Code code = load(object_file);
  count(Counter::KernelsCompiled);
  disk.write(source.key, object_file);
  return code;
}

class Jit {
 public:
  /// Never destroyed, since other threads may still run kernels while the process exits.
  static Jit& instance() {
    static Jit& jit = *new Jit;
    return jit;
  }

  std::vector<Code> compile(std::span<const Source> sources, size_t threads) {
    std::vector<Code> codes = find(sources);
    if (std::ranges::find(codes, nullptr) == codes.end()) return codes;

    const std::scoped_lock lock(compiling_);
    codes = find(sources);  // the batch before may have made some
    std::unordered_map<std::string_view, size_t> first_with_key;
    std::vector<size_t> missing;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!codes[i] && first_with_key.emplace(sources[i].key, i).second) missing.push_back(i);
    }
    if (missing.empty()) return codes;

    const DiskCache disk = DiskCache::from_environment();
    const size_t workers = std::min(threads, missing.size());
    compilers_.resize(std::max(compilers_.size(), workers));
    share_out(missing.size(), workers, [&](size_t worker, size_t item) {
      const Source& source = sources[missing[item]];
      codes[missing[item]] = insert(source, load_or_compile(source, disk, compilers_[worker]));
    });
    return find(sources);
  }

 private:
  /// A fork waits for the batch in progress, so that the child inherits no lock, ours or LLVM's.
  Jit() {
    const auto release = [] {
      instance().caching_.unlock();
      instance().compiling_.unlock();
    };
    pthread_atfork([] { std::lock(instance().compiling_, instance().caching_); }, release, release);
  }

  std::vector<Code> find(std::span<const Source> sources) {
    const std::scoped_lock lock(caching_);
    std::vector<Code> codes;
    codes.reserve(sources.size());
    for (const Source& source : sources) codes.push_back(cache_.find(source.key));
    return codes;
  }

  Code insert(const Source& source, Code code) {
    const std::scoped_lock lock(caching_);
    cache_.insert(source.key, code);
    return code;
  }

  std::mutex compiling_;  ///< one batch at a time, so that no kernel is compiled twice
  std::vector<std::unique_ptr<Compiler>> compilers_;
  std::mutex caching_;
  MemoryCache cache_{kRecentKernels};
};

}  // namespace

std::vector<Code> compile(std::span<const Source> sources, int threads) {
  return Jit::instance().compile(sources, std::max(threads, 1));
}

}  // namespace braid::codegen
