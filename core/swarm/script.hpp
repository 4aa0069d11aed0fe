// What all the simulated clients of an experiment know and mean to do, epoch by epoch.
#pragma once

#include <deque>

#include "enclave/wire.hpp"
#include "swarm/send_queues.hpp"

namespace teems::swarm {

// Who writes to whom in one epoch. Among a client's outgoing slots, those with tokens come first.
struct EpochTraffic {
  static constexpr double kUnused = -1;

  uint64_t epoch = 0;
  size_t pairing = 0;
  double seconds = 0;
  bool silent = true;                  // As those are that grant tokens.
  std::vector<uint32_t> id_receivers;  // For each ID slot.
  std::vector<uint32_t> id_demand;     // For each receiver.
  // When each outgoing slot's message was written, or kUnused. Empty if all were at `seconds`.
  std::vector<double> written_seconds;
  std::vector<uint8_t> cells;  // For each token slot, if there are backlogs.
};

// The first `setup_epochs` grant one token for each receiver; traffic follows.
class Script {
 public:
  Script(const Params& params, const Workload& workload);

  // Moves on to the next epoch, which takes the messages that were written up to this time.
  void advance(double seconds);

  // When the client's next message was written, if it is online and has one.
  std::optional<double> take_message(uint32_t client);

  [[nodiscard]] bool in_setup() const { return epoch <= setup_epochs; }
  [[nodiscard]] bool is_online(uint32_t client, uint64_t in_epoch) const {
    return in_epoch <= setup_epochs || presence_.is_online(client, in_epoch - setup_epochs);
  }
  [[nodiscard]] uint64_t queued(uint32_t home) const { return queues_ ? queues_->count(home) : 0; }
  [[nodiscard]] const EpochTraffic& now() const { return history_.back(); }
  // Null unless someone may still have to fetch that epoch's mail.
  [[nodiscard]] const EpochTraffic* traffic_of(uint64_t in_epoch) const;

  [[nodiscard]] double written_seconds(const EpochTraffic& in, Port sender) const {
    if (in.written_seconds.empty()) return in.silent ? EpochTraffic::kUnused : in.seconds;
    return in.written_seconds[sender.client * plan.out_slots + sender.slot];
  }
  // The other end of a token slot, or nobody if it carries no message.
  [[nodiscard]] Port token_receiver(const EpochTraffic& in, Port sender) const {
    if (written_seconds(in, sender) < 0) return {};
    return pairings[in.pairing]
        .receiver_of[size_t{sender.client} * plan.params.token_out + sender.slot];
  }
  [[nodiscard]] Port token_sender(const EpochTraffic& in, Port receiver) const {
    const Port sender =
        pairings[in.pairing]
            .sender_of[size_t{receiver.client} * plan.params.token_in + receiver.slot];
    return sender.client == kNobody || written_seconds(in, sender) < 0 ? Port{} : sender;
  }
  // Where a receiver's token for this slot and the present phase is kept.
  [[nodiscard]] size_t token_index(Port receiver) const {
    return (receiver.client * pairings.size() + now().pairing) * plan.params.token_in +
           receiver.slot;
  }
  // Fills the front of `body` and returns how much. Its first byte is the sender's slot, or the
  // cell of a token message that a backlog may have to hold.
  [[nodiscard]] size_t write_body(const EpochTraffic& in, Port sender, Bytes body) const;

  Plan plan;
  Traffic traffic;
  std::vector<Pairing> pairings;  // One for each phase that the run will see.
  uint64_t setup_epochs = 0;
  std::vector<uint64_t> tags;
  std::vector<Token> tokens;
  uint64_t epoch = 0;
  uint32_t granting_slot = 0;

 private:
  void fill_slots(EpochTraffic& next);
  void choose_cells(EpochTraffic& next);

  Presence presence_;
  std::optional<SendQueues> queues_;
  uint32_t slots_used_ = 0;
  size_t kept_epochs_;
  std::deque<EpochTraffic> history_{1};
  std::vector<uint8_t> next_cells_;  // By phase, sender and slot.
};

size_t script_bytes(const Params& params, const Workload& workload);

}  // namespace teems::swarm
