// The host's side of a fleet in one process, and a client's side of a link.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "enclave/board_layout.hpp"
#include "enclave/channel.hpp"
#include "enclave/enclave.hpp"
#include "enclave/mail_layout.hpp"
#include "enclave/tally_layout.hpp"
#include "world.hpp"

namespace teems::hostile {

// Any engine of the registry, whatever order they registered in.
inline uint32_t engine_number(size_t choice) {
  std::vector<uint32_t> numbers;
  for (const Engine& engine : engines()) numbers.push_back(engine.number);
  std::sort(numbers.begin(), numbers.end());
  return numbers[choice % numbers.size()];
}

// Enough calls of Fleet::step to take an honest epoch from its ingest to its release.
inline size_t most_steps(const Plan& plan) {
  const Schedule outline = outline_of(plan);
  const auto& actions = outline.actions();
  const auto is_round = [](const Schedule::Action& action) { return action.number != 0; };
  return std::count_if(actions.begin(), actions.end(), is_round) + outline.steps().size() + 6;
}

inline BoardLayout board_of(const Params& params) {
  FieldBytes start = kFirstFields;
  start += channels().front().fields(params);
  return BoardLayout(params, start);
}

// With ε = 1 and δ = 0.1.
inline Params with_tally(Params params, uint32_t window, uint32_t bound, uint32_t rows) {
  params.tally_window = window;
  params.tally_bound = bound;
  params.tally_rows = rows;
  params.tally_epsilon = 1000000;
  params.tally_delta_digits = params.tally_delta_places = 1;
  return params;
}

// Of an entry of the board's log, and of a checkpoint.
inline size_t posts_bytes(const Plan& plan) {
  return BoardLayout(plan.params).stored_bytes(plan.params.post_out);
}
inline size_t cells_bytes(const Plan& plan) {
  return BoardLayout(plan.params).stored_bytes(plan.params.post_keep);
}

// One running copy of one server.
class Node {
 public:
  Node(World& world, const Params& params, uint32_t index, ConstBytes state = {},
       HelperCalls* helper_calls = nullptr);

  Progress progress();
  Stage stage() { return progress().stage; }
  Buffer public_key();
  // On clients' links, every third call of these two goes through the ECALL for many links.
  Buffer drain(uint32_t link);
  // Takes from `bytes` what the enclave consumes.
  Status feed(uint32_t link, Buffer& bytes);
  // Empty if the enclave refuses.
  Buffer seal(Sealable what, ConstBytes in = {}, uint32_t cursor = 0);

  World& world;
  const Plan plan;
  const uint32_t index;
  SeededPlatform platform;
  Enclave enclave{platform};
  Status opened;
  uint32_t next_link;

 private:
  bool takes_slice(uint32_t link) { return link >= plan.params.servers && ++calls_ % 3 == 0; }

  size_t calls_ = 0;
};

class Fleet {
 public:
  // Opens the servers, anew or from `states`, and notes their keys.
  Fleet(World& world, const Params& params, const std::vector<Buffer>& states = {},
        HelperCalls* helper_calls = nullptr);

  Node& node(size_t index) { return *nodes[index]; }
  Node& home_of(size_t client) { return node(client % nodes.size()); }

  // Each of these returns the first status that is not ok.
  Status restore(const std::vector<Buffer>& stored);
  Status link();
  Status start();
  Status carry(uint32_t sender, uint32_t receiver);
  // Every server that is not at `hold` closes its batch or works, and then all frames cross.
  Status step(std::optional<Stage> hold = std::nullopt);
  Status run_to(Stage stage);

  std::vector<std::unique_ptr<Node>> nodes;
  Buffer keys;
  std::vector<Buffer> states;   // Of the last epoch that was stored, as is the next.
  std::vector<Buffer> parcels;  // For each server.
  std::vector<Buffer> logs;     // For each client: what the board needs beside `states`.
  std::function<void(uint32_t sender, uint32_t receiver, Buffer& frames)> tamper;

 private:
  std::vector<Buffer> in_flight_;
};

struct Mailbox {
  uint64_t epoch;
  uint32_t client;
  Buffer plain;
};

// A client's link, which may carry several ids.
class Session {
 public:
  // Shakes hands, and leaves `shaken` false if that fails.
  Session(Node& node, ConstBytes keys);

  // Empty if the server does not answer. On a board, each accepted client then sends `table`.
  std::optional<Answer> ask(const Request& request);
  std::optional<Answer> enrol(uint32_t id, uint32_t count = 1);
  std::optional<Answer> attach(uint32_t id, const Credential& credential);

  // A frame that holds one bundle.
  Buffer seal_bundle(ConstBytes plain, uint64_t epoch, uint32_t offset = 0);
  Buffer seal_control(ConstBytes plain);
  Status send(Buffer frames) { return node->feed(link, frames); }
  // Leaves out those that fail to open.
  std::vector<Mailbox> open_mailboxes(ConstBytes frames);
  std::vector<Mailbox> collect() { return open_mailboxes(node->drain(link)); }

  Node* node;
  uint32_t link;
  bool shaken = false;
  Channel channel{};
  Reply reply{};
  std::vector<Credential> credentials;
  Buffer table;

 private:
  [[nodiscard]] SessionKey key_of(const Credential& credential) const;
};

// One link to each home server, on which all its clients are enrolled.
std::vector<Session> enrol_everyone(Fleet& fleet);

// The slices and the buffer of one call on many links.
struct Batch {
  void add(uint32_t link, ConstBytes bytes) {
    slices.push_back({buffer.size(), bytes.size(), link, Status::ok, 0});
    buffer.insert(buffer.end(), bytes.begin(), bytes.end());
  }
  Status feed(Node& node) {
    return node.enclave.feed_many(array_bytes(std::span(slices)), Buffer(buffer));
  }
  Status drain(Node& node) {
    return node.enclave.drain_many(array_bytes(std::span(slices)), buffer);
  }
  [[nodiscard]] ConstBytes moved(size_t slice) const {
    return ConstBytes(buffer).subspan(slices[slice].offset, slices[slice].moved);
  }

  std::vector<Slice> slices;
  Buffer buffer;
};

// The frame with which a client opens a link.
Buffer opening_for(Node& node, ConstBytes keys);

// A plain bundle, which starts as padding.
class Bundle {
 public:
  explicit Bundle(const Plan& plan) : plain(plan.bundle_bytes - crypto::kTagBytes), plan_(&plan) {}

  Bundle& grant(uint32_t holder, uint64_t tag, uint64_t slot, uint64_t phase, uint64_t last_epoch);
  Bundle& spend(size_t slot, const Token& token);
  // Token slots come first. The body may be longer than `length` says.
  Bundle& write(size_t slot, uint32_t receiver, uint64_t tag, ConstBytes body, uint64_t length);
  Bundle& post(size_t slot, const PostHeader& header, ConstBytes body = {});
  Bundle& report(const TallyRow& row);

  Buffer plain;

 private:
  const Plan* plan_;
};

inline void append(Buffer& to, ConstBytes bytes) {
  to.insert(to.end(), bytes.begin(), bytes.end());
}

inline Buffer frame_of(Kind kind, ConstBytes body) {
  Buffer frame;
  append(frame, bytes_of(frame_header(kind, body.size())));
  append(frame, body);
  return frame;
}

}  // namespace teems::hostile
