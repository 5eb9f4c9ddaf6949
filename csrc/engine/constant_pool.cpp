#include "engine/constant_pool.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include <pthread.h>

#include "support/float_mode.h"

namespace braid::engine {
namespace {

using Memory = ConstantPool::Memory;

/// Biases and the like are smaller. Sharing one would keep alive all that was allocated with it.
constexpr int64_t kLeastSharedBytes = 16 << 10;
/// Past this, a result is a small part of its weights, such as a few rows of a table, and hashing
/// them costs more than computing it again.
constexpr int64_t kMostHashedBytesPerByte = 8;

/// The results of every pool.
class Table {
 public:
  /// Never destroyed, since other threads may still plan while the process exits.
  static Table& instance() {
    static Table& table = *new Table;
    return table;
  }

  Memory find(const Fingerprint& key) {
    const std::scoped_lock lock(mutex_);
    const auto entry = entries_.find(key);
    return entry != entries_.end() ? entry->second.lock() : nullptr;
  }

  void insert(const Fingerprint& key, const Memory& memory) {
    const std::scoped_lock lock(mutex_);
    entries_[key] = memory;
    if (entries_.size() <= 2 * size_after_sweep_) return;
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = entries_.size();
  }

 private:
  Table() {
    const auto release = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, release, release);
  }

  std::mutex mutex_;
  std::unordered_map<Fingerprint, std::weak_ptr<std::byte>, Fingerprint::Hash> entries_;
  size_t size_after_sweep_ = 0;
};

int64_t bytes_of(ir::Value value) { return value->numel().fixed() * ir::size_of(value->dtype); }

/// For each node, whether it rests on a sum, whose rounding can vary with the number of threads.
std::vector<bool> find_sums(const ir::Graph& graph) {
  std::vector<bool> has_sum;
  for (const ir::Node& node : graph.nodes()) {
    has_sum.push_back(
        node.is<ir::Reduce, ir::Scan, ir::Product>() ||
        std::ranges::any_of(node.operands, [&](ir::Value x) -> bool { return has_sum[x->id]; }));
  }
  return has_sum;
}

std::vector<ir::Value> weights_of(ir::Value constant) {
  std::vector<ir::Value> weights;
  std::unordered_set<int32_t> seen;
  for (std::vector pending{constant}; !pending.empty();) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value->id).second) continue;
    if (value->is<ir::Weight>()) weights.push_back(value);
    pending.insert(pending.end(), value->operands.begin(), value->operands.end());
  }
  return weights;
}

/// Hashes each weight of a graph at most once.
class Contents {
 public:
  /// Of the weights that a constant is computed from, if it is worth sharing.
  std::optional<Fingerprint> behind(ir::Value constant) {
    if (bytes_of(constant) < kLeastSharedBytes) return std::nullopt;
    const std::vector<ir::Value> weights = weights_of(constant);
    int64_t bytes = 0;
    for (const ir::Value weight : weights) bytes += bytes_of(weight);
    if (bytes > kMostHashedBytesPerByte * bytes_of(constant)) return std::nullopt;

    Fingerprint all;
    for (const ir::Value weight : weights) {
      const auto [place, is_new] = hashes_.try_emplace(weight->id);
      const auto* data = static_cast<const std::byte*>(weight->as<ir::Weight>()->data);
      if (is_new) place->second = Fingerprint::of_bytes({data, data + bytes_of(weight)});
      all.add(place->second);
    }
    return all;
  }

 private:
  std::unordered_map<int32_t, Fingerprint> hashes_;
};

std::atomic<uint64_t> pools_made = 0;

}  // namespace

ConstantPool::ConstantPool() : id_(++pools_made) {}

std::vector<Memory> ConstantPool::find_or_evaluate(const std::vector<ir::Value>& constants,
                                                   int64_t threads, const Evaluate& evaluate) {
  if (constants.empty()) return {};
  const std::vector<bool> has_sum = find_sums(*constants[0]->graph);
  const auto key_of = [&](ir::Value constant, const auto& scope) {
    return Fingerprint().add(constant->fingerprint, current_float_mode(),
                             has_sum[constant->id] ? threads : 0, scope);
  };

  const std::scoped_lock lock(evaluating_);
  Table& table = Table::instance();
  Contents contents;
  std::vector<Memory> memory(constants.size());
  std::vector<std::pair<Fingerprint, size_t>> new_keys;
  std::vector<ir::Value> missing;
  for (size_t i = 0; i < constants.size(); ++i) {
    const auto look_up = [&](const Fingerprint& key) {
      memory[i] = table.find(key);
      if (!memory[i]) new_keys.emplace_back(key, i);
    };
    look_up(key_of(constants[i], id_));
    if (memory[i]) continue;
    if (const auto hash = contents.behind(constants[i])) look_up(key_of(constants[i], *hash));
    if (!memory[i]) missing.push_back(constants[i]);
  }

  if (!missing.empty()) {
    const std::vector<Memory> computed = evaluate(missing);
    for (size_t next = 0; Memory & constant : memory) {
      if (!constant) constant = computed[next++];
    }
  }
  for (const auto& [key, i] : new_keys) table.insert(key, memory[i]);
  return memory;
}

}  // namespace braid::engine
