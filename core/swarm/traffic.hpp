// Who writes what to whom in an experiment. Integer arithmetic on the seed decides it all, so
// swarms on different machines agree without talking.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "enclave/plan.hpp"
#include "oblivious/secret.hpp"

namespace teems::swarm {

inline constexpr std::array<std::string_view, 5> kPatterns{"uniform", "idle", "hotspot",
                                                           "one-server", "zipf"};
inline constexpr uint32_t kNobody = 0xFFFFFFFF;
inline constexpr uint64_t kNoTopic = ~uint64_t{0};
inline constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;

// SplitMix64's finaliser. The standard library's distributions differ between its makers.
inline uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27U)) * 0x94D049BB133111EB;
  return value ^ (value >> 31U);
}

// One of a client's slots, outgoing or incoming.
struct Port {
  uint32_t client = kNobody;
  uint32_t slot = 0;
};

// The token messages of one phase, indexed by client and slot from either end.
struct Pairing {
  std::vector<Port> receiver_of;
  std::vector<Port> sender_of;
  uint32_t slots_used = 0;  // By the busiest receiver.
};

class Traffic {
 public:
  // Throws std::invalid_argument for an unknown pattern.
  Traffic(const Params& params, std::string_view pattern, uint64_t seed);

  // The receiver, or kNobody, for each sender's `slots` ID messages.
  [[nodiscard]] std::vector<uint32_t> id_receivers(uint64_t epoch) const;
  // As much of the pattern as the receivers can grant.
  [[nodiscard]] Pairing token_pairing(uint64_t phase) const;

  // On the board, where a reader's slot is a place in its table, and a writer numbers its posts.
  [[nodiscard]] uint64_t topics() const;
  [[nodiscard]] uint64_t followed_topic(Port reader) const;
  [[nodiscard]] uint64_t posted_topic(uint32_t writer, uint64_t number) const;
  // On the tally: a key's number, or nobody for no report.
  [[nodiscard]] uint32_t reported_key(uint32_t client, uint64_t epoch) const;

  // Fills the front of `body` and returns how much. Its first byte is the sender's slot.
  [[nodiscard]] size_t write_body(uint64_t epoch, Port sender, Bytes body) const;

 private:
  enum class Pattern { uniform, idle, hotspot, one_server, zipf };

  [[nodiscard]] std::vector<uint32_t> receivers(uint64_t stream, size_t slots) const;
  // The pattern's choice among the clients, for all but `uniform`.
  [[nodiscard]] uint32_t choose(uint64_t random) const;
  [[nodiscard]] bool has_pairs() const { return pattern_ <= Pattern::idle; }

  Params params_;
  Pattern pattern_;
  uint64_t seed_;
  std::vector<uint64_t> zipf_totals_;
};

}  // namespace teems::swarm
