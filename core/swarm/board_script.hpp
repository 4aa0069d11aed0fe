// What an experiment's clients have posted on the board.
//
// The order of an epoch's posts is the enclaves' secret. So all of a topic's posts of one epoch
// expire together and have the same first attribute, and then counting them tells what is due.
#pragma once

#include "enclave/board_layout.hpp"
#include "swarm/script.hpp"

namespace teems::swarm {

struct ScriptedPost {
  uint64_t topic = kNoTopic;
  double written_seconds = 0;
  mutable uint64_t stamp = 0;  // As its first reader saw it. Homes share it, so access is atomic.
};

// The epoch of each of a topic's posts, from the `first` on. Those of one epoch may have expired.
struct TopicPosts {
  uint64_t first = 0;
  std::vector<uint32_t> epochs;

  [[nodiscard]] uint64_t end() const { return first + epochs.size(); }
  [[nodiscard]] uint64_t epoch_at(uint64_t position) const { return epochs[position - first]; }
  [[nodiscard]] uint64_t end_of_epoch(uint64_t epoch) const;
};

class BoardScript {
 public:
  static size_t bytes(const Params& params, const Workload& workload);

  explicit BoardScript(Script& script);

  // After the script's own.
  void advance();

  [[nodiscard]] const TopicPosts& posts_of(uint64_t topic) const { return topics_[topic]; }
  // Null unless that slot carried a post which can still be read.
  [[nodiscard]] const ScriptedPost* post(uint64_t epoch, Port writer) const;
  [[nodiscard]] uint64_t last_expired_epoch() const;
  // No cell is overwritten before its post expires.
  [[nodiscard]] size_t cell(size_t slot) const { return script.epoch % lifetime * slots + slot; }

  const Script& script;
  const size_t slots;  // Two posts of one bundle never go to one cell.
  const uint64_t lifetime;

 private:
  Script* queues_;
  std::vector<TopicPosts> topics_;
  std::deque<std::vector<ScriptedPost>> history_;  // By epoch, up to the present, writer and slot.
};

}  // namespace teems::swarm
