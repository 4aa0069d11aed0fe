// An experiment's clients on the tally, and the check of each release against what they reported.
#pragma once

#include "enclave/tally_layout.hpp"
#include "swarm/checked_clients.hpp"
#include "swarm/script.hpp"

namespace teems::swarm {

// All the fleet's reports of the present window.
class TallyScript {
 public:
  struct Report {
    uint64_t epoch = 0;  // 0 until the client has made it.
    double written_seconds = 0;
    uint32_t key = 0;
    int64_t value = 0;
  };

  static size_t bytes(const Params& params);

  explicit TallyScript(Script& script);

  // After the script's own.
  void advance();
  // Null unless the client reports in the present epoch.
  [[nodiscard]] const Report* report_of(uint32_t client) const;
  [[nodiscard]] TallyRow row_of(const Report& report) const;
  [[nodiscard]] uint64_t waiting(uint32_t home) const;
  // In a window's last epoch. A report counts as delivered if its key is released.
  void check(ConstBytes release, DeliveryCounter& counter) const;

  const Params& params;

 private:
  struct Total {
    int64_t count = 0;
    int64_t sum = 0;
    bool is_released = false;
  };

  static size_t keys_of(const Params& params);
  [[nodiscard]] uint64_t key_bytes(uint64_t key) const;
  [[nodiscard]] std::vector<Total> true_totals() const;

  Script* script_;
  std::vector<Report> reports_;
};

class TallyClients final : public CheckedClients {
 public:
  TallyClients(const TallyScript& tally, const Plan& plan, uint32_t home)
      : tally_(&tally), report_at_(report_at(plan)), home_(home) {}

  DeliveryCounter& counter() override { return counter_; }
  [[nodiscard]] uint64_t waiting() const override { return tally_->waiting(home_); }
  void write_bundle(size_t offset, Bytes bundle) override;
  void read_mailbox(size_t offset, ConstBytes mailbox) override;

 private:
  const TallyScript* tally_;
  size_t report_at_;
  uint32_t home_;
  DeliveryCounter counter_;
};

}  // namespace teems::swarm
