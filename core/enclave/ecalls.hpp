// The enclave's whole interface, the same on every backend. Buffers are the host's: it may change
// them at any moment, so each byte is copied in once before use.
#pragma once

#include <cstdint>

#include "crypto/crypto.hpp"
#include "enclave/plan.hpp"

namespace teems {

enum class Status : uint32_t {
  ok,
  busy,
  out_of_order,
  bad_argument,
  no_memory,
  platform_failed,
  bad_state,
  wrong_manifest,
  bad_parcels,
  // These end one link.
  bad_frame,
  bad_handshake,
  link_closed,
  // These end the enclave's work.
  bad_peer_frame,
  states_differ,
  aborted,
  bad_round,
};

// What the enclave waits for. From `hello` up, a round between servers.
enum class Stage : uint32_t {
  unopened,
  unpinned,
  linking,
  ingest,
  closed,
  storing,
  release,
  aborted,
  hello = 16,
  exchange,  // One of the schedule's, or a pause between two of its steps.
  commit = 26,
};

// From `posts` on, a channel answers.
enum class Sealable : uint32_t {
  state,
  parcels,
  fold,
  later_epoch,
  member,
  eviction,
  posts,
  cells,
  restored_cells,
  tally
};

struct Config {
  Params params;
  uint32_t server;
  uint32_t simd;
  uint32_t provider;
  uint32_t cpu_features;
  uint32_t open_door;
  crypto::Key door_key;
};

struct Progress {
  uint64_t epoch;
  Stage stage;
  uint32_t bundles;
  uint32_t enrolled;
  uint32_t awaited;
  uint32_t first_awaited;
  uint32_t unsent;
  uint32_t link_first;
  uint32_t link_clients;
  uint32_t round;  // Its number, or 0 outside one.
  uint32_t step;   // Among the schedule's, the one that the last `work` was in.
};

// One client link's part in `feed_many` or `drain_many`. The enclave fills in the last two.
struct Slice {
  uint64_t offset;  // In the call's buffer.
  uint64_t size;
  uint32_t link;
  Status status;
  uint64_t moved;  // The bytes consumed or written.

  [[nodiscard]] bool lies_within(size_t bytes) const {
    return offset <= bytes && size <= bytes - offset;
  }
};
inline constexpr size_t kSlicesAtOnce = 512;  // The threads share so many. A call may have more.

class Ecalls {
 public:
  Ecalls() = default;
  Ecalls(const Ecalls&) = delete;
  Ecalls& operator=(const Ecalls&) = delete;
  virtual ~Ecalls() = default;

  // `state` is empty for a new server.
  virtual Status open(const Config& config, ConstBytes state) = 0;
  // Writes the static key, then the platform's report for `target`.
  virtual Status report(ConstBytes target, Bytes out, size_t& written) = 0;
  virtual Status pin(ConstBytes keys) = 0;
  virtual Status reset_link(uint32_t link, bool connected) = 0;
  virtual Status feed(uint32_t link, ConstBytes in, size_t& consumed) = 0;
  virtual Status drain(uint32_t link, Bytes out, size_t& written) = 0;
  // The same for each of an array of slices in turn. What fails for one link is in its slice.
  virtual Status feed_many(Bytes slices, ConstBytes in) = 0;
  virtual Status drain_many(Bytes slices, Bytes out) = 0;
  virtual Status close_batch() = 0;
  virtual Status work() = 0;
  // `cursor` counts through the clients, or names one; `in` holds what is folded or restored.
  virtual Status seal(Sealable what, uint32_t& cursor, ConstBytes in, Bytes out,
                      size_t& written) = 0;
  virtual Status progress(uint32_t link, Progress& out) = 0;
  // The only one that may overlap another. Returns as soon as there is nothing to help with.
  virtual void help() = 0;
};

}  // namespace teems
