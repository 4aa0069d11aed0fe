// The experiments' check of folded mail must be able to fail.
#include "swarm/delivery_check.hpp"

#include <gtest/gtest.h>

namespace teems::swarm {
namespace {

constexpr Params kParams{.clients = 50, .servers = 2, .msg_size = 64, .backlog = 3};

class FoldCheck : public testing::Test {
 protected:
  // Sessions are long, so that the script keeps every epoch.
  FoldCheck() : script_(kParams, {.epochs = 9, .online = 0.5, .session_epochs = 1000}) {
    while (script_.epoch < script_.setup_epochs + 5) script_.advance(0);
  }

  // Files the epochs' mail as docs/protocol.md says.
  std::vector<uint8_t> fold(uint32_t client, uint64_t last) const {
    const MailLayout layout(kParams);
    std::vector<uint8_t> folded(layout.bytes().folded);
    for (uint64_t epoch = first(); epoch <= last; epoch++) {
      const EpochTraffic& traffic = *script_.traffic_of(epoch);
      const auto file = [&](Port sender, size_t at) {
        const size_t length = script_.write_body(traffic, sender, {&folded[at + 16], 48});
        store(&folded[at], message_header({sender.client, 0}, length));
      };
      if (const Port sender = script_.token_sender(traffic, {client, 0});
          sender.client != kNobody) {
        file(sender, layout.backlog(0, 0) + size_t{64} * traffic.cells[sender.client]);
      }
      for (uint32_t sender = 0; sender < kParams.clients; sender++) {
        if (traffic.id_receivers[sender] != client) continue;
        for (size_t at = layout.id_backlog(); at < folded.size(); at += 64) {
          const auto occupant = load<uint32_t>(&folded[at]);
          if (occupant != 0 && occupant != sender + 1) continue;
          file({sender, 1}, at);
          break;
        }
      }
    }
    return folded;
  }

  [[nodiscard]] uint64_t faults(uint32_t client, const std::vector<uint8_t>& folded) const {
    DeliveryCheck check(script_);
    check.check_fold(first(), script_.epoch, client, folded.data());
    return check.counts.missing + check.counts.wrong;
  }

  [[nodiscard]] uint64_t first() const { return script_.setup_epochs + 1; }

  Script script_;
};

TEST_F(FoldCheck, PassesOnlyTheRightMailInEveryCell) {
  for (uint32_t client = 0; client < kParams.clients; client++) {
    const std::vector<uint8_t> right = fold(client, script_.epoch);
    ASSERT_EQ(faults(client, right), 0U);
    for (size_t at = 0; at < right.size(); at += 64) {
      std::vector<uint8_t> altered = right;
      altered[at + 20] ^= 1U;
      EXPECT_GT(faults(client, altered), 0U);
      std::fill_n(&altered[at], 64, 0);
      EXPECT_EQ(faults(client, altered) > 0, altered != right);
    }
    const std::vector<uint8_t> stale = fold(client, script_.epoch - 1);
    EXPECT_EQ(faults(client, stale) > 0, stale != right);
  }
}

}  // namespace
}  // namespace teems::swarm
