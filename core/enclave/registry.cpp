#include "enclave/registry.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

namespace teems {
namespace {

// Ready before any constructor runs. Entries never move, so threads may read while one adds.
template <class Entry, size_t kRoom>
struct Table {
  std::array<Entry, kRoom> entries{};
  std::atomic<size_t> count{0};

  bool add(const Entry& entry) {
    if (count == kRoom) return false;
    entries[count] = entry;
    count++;
    return true;
  }
  std::span<Entry> all() { return {entries.data(), count}; }
};

constinit Table<Engine, 1024> engine_table;
constinit Table<ChannelType, 8> channel_table;

// FNV-1a, in a range that no given number is in.
uint32_t number_for(std::string_view text) {
  uint32_t hash = 0x811C9DC5;
  for (const char letter : text) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x01000193;
  return (hash >> 2U) | 0x80000000;
}

}  // namespace

bool register_engine(Engine engine, SourceFile file) noexcept {
  const bool outside = file.name != nullptr;
  const uint32_t derived = number_for(outside ? file.sha256 : engine.name);
  engine.number = outside || engine.number == Engine::kUnnumbered ? derived : engine.number;
  engine.name = outside ? file.name : engine.name;
  engine.sha256 = outside ? file.sha256 : engine.sha256;
  return engine_table.add(engine);
}

std::span<const Engine> engines() { return engine_table.all(); }

const Engine* find_engine(uint32_t number) {
  for (const Engine& engine : engines()) {
    if (engine.number == number) return &engine;
  }
  return nullptr;
}

// Only static constructors call this, so nothing reads the entries while they move.
bool register_channel(const ChannelType& channel) noexcept {
  const bool added = channel_table.add(channel);
  const std::span<ChannelType> all = channel_table.all();
  std::sort(all.begin(), all.end(),
            [](const ChannelType& a, const ChannelType& b) { return a.position < b.position; });
  return added;
}

std::span<const ChannelType> channels() { return channel_table.all(); }

}  // namespace teems
