// Reports of every kind, and a host that asks each server for its release.
#include "audit/script.hpp"
#include "enclave/tally_layout.hpp"
#include "swarm/traffic.hpp"

namespace teems::audit {
namespace {

class TallyScript final : public Script {
 public:
  TallyScript(const Plan& plan, std::string_view pattern)
      : params_(plan.params), report_at_(report_at(plan)), traffic_(params_, pattern, 0) {}

  // Some keys are too long or not listed, and some values are past the bound.
  void write_bundle(uint64_t epoch, uint32_t client, uint8_t* bundle) override {
    const uint32_t key = traffic_.reported_key(client, epoch);
    if (key == swarm::kNobody) return;
    const uint64_t length = params_.tally_keys != 0 ? kPollKeyBytes : kTallyKeyBytes + 1 - key % 4;
    const uint64_t value = swarm::mix(epoch + client) % (uint64_t{4} * params_.tally_bound + 1);
    teems::store(bundle + report_at_,
                 TallyRow{{key + 1, key}, length + 1, value - uint64_t{2} * params_.tally_bound});
  }

  void release(Fleet& fleet, uint32_t server) override {
    const Buffer release = fleet.seal(server, Sealable::tally);
    if (release.empty()) return;
    fleet.expect(Status::bad_argument, server, [](Ecalls& enclave) {
      uint32_t cursor = 0;
      size_t written = 0;
      return enclave.seal(Sealable::tally, cursor, {}, {}, written);
    });
  }

 private:
  Params params_;
  size_t report_at_;
  swarm::Traffic traffic_;
};

}  // namespace

std::unique_ptr<Script> tally_script(const Plan& plan, Secrets& /*secrets*/,
                                     std::string_view pattern) {
  return has_tally(plan.params) ? std::make_unique<TallyScript>(plan, pattern) : nullptr;
}

}  // namespace teems::audit
