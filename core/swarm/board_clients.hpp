// One home server's clients on the board, who hold each mailbox to the rules of docs/board.md.
#pragma once

#include "swarm/board_script.hpp"
#include "swarm/checked_clients.hpp"

namespace teems::swarm {

class BoardClients final : public CheckedClients {
 public:
  static size_t client_bytes(const Params& params) {
    return params.follows * sizeof(Follow) + sizeof(uint32_t);
  }

  BoardClients(const BoardScript& board, uint32_t home, crypto::Suite& suite);

  DeliveryCounter& counter() override { return counter_; }
  void begin_epoch() override;
  [[nodiscard]] uint64_t waiting() const override;
  void write_follow(size_t offset, size_t place, Bytes entry) override;
  void write_bundle(size_t offset, Bytes bundle) override;
  void read_mailbox(size_t offset, ConstBytes mailbox) override;

 private:
  // A position counts the topic's posts that have been read or passed.
  struct Follow {
    uint64_t topic = kNoTopic;
    uint64_t cursor = 0;
    uint64_t cursor_position = 0;
    uint64_t position = 0;  // The enclave's, which a filter can move on without telling.
    uint32_t least = 0;     // Of the filter's range for the first attribute.
    uint32_t epochs_unserved = 0;
  };

  // What a follow can get in this epoch.
  struct Window {
    uint64_t end;
    uint64_t due;
    uint64_t served;
  };

  [[nodiscard]] uint32_t id_of(size_t offset) const;
  [[nodiscard]] std::span<Follow> follows_of(size_t offset);
  [[nodiscard]] bool matches(const Follow& follow, uint64_t epoch) const;
  [[nodiscard]] uint64_t count_matches(const Follow& follow, uint64_t end) const;
  [[nodiscard]] Window window_of(const Follow& follow) const;
  [[nodiscard]] bool take_post(std::span<Follow> follows, const uint8_t* delivery);
  void end_turns(std::span<Follow> follows);
  [[nodiscard]] bool take_notice(size_t offset, const BoardNotice& notice);

  const BoardScript* board_;
  const Params* params_;
  BoardLayout layout_;
  uint32_t home_;
  crypto::Suite* suite_;
  DeliveryCounter counter_;
  std::vector<Follow> follows_;
  std::vector<uint32_t> turns_;
  std::vector<Window> windows_;
  std::vector<uint8_t> expected_;
};

}  // namespace teems::swarm
