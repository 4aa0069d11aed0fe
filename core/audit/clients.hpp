// The clients of one home server. Unlike the swarm's, they can stay away and come back.
#pragma once

#include "audit/fleet.hpp"
#include "enclave/keys.hpp"

namespace teems::audit {

class Clients {
 public:
  Clients(const Plan& plan, uint32_t home, Secrets& secrets)
      : plan_(&plan), home_(home), secrets_(&secrets) {}

  // Enrols them the first time, and attaches them after that.
  void join(Fleet& fleet);

  [[nodiscard]] size_t size() const { return credentials_.size(); }
  [[nodiscard]] SecretWord tag(size_t offset) const { return credentials_[offset].tag; }

  // Seals the plain bundles of the first clients, each with room for its tag, in place.
  void seal(uint64_t epoch, Bytes bundles) const;
  void upload(Fleet& fleet, uint64_t epoch, ConstBytes bundles) const;
  // The plain mailboxes of all.
  std::vector<Buffer> download(Fleet& fleet, uint64_t epoch) const;

 private:
  Channel shake_hands(Fleet& fleet) const;
  [[nodiscard]] SessionKey session(size_t offset) const;

  const Plan* plan_;
  uint32_t home_;
  Secrets* secrets_;
  std::vector<Credential> credentials_;
  crypto::Digest handshake_hash_{};
};

}  // namespace teems::audit
