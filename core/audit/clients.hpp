// The clients on one link. Unlike the swarm's, they can stay away and come back.
#pragma once

#include <optional>

#include "audit/fleet.hpp"
#include "enclave/keys.hpp"

namespace teems::audit {

class Clients {
 public:
  // `count` neighbours on the home server of `first`, on that server's nth link for clients.
  Clients(const Plan& plan, Secrets& secrets, uint32_t first, uint32_t count, uint32_t nth = 0)
      : plan_(&plan),
        secrets_(&secrets),
        first_(first),
        count_(count),
        home_(first % plan.params.servers),
        link_(plan.params.servers + nth) {}

  // The frame that starts a handshake.
  [[nodiscard]] Buffer opening(const Fleet& fleet, crypto::Initiator& initiator) const;
  // Opens the link anew. Returns the request that enrols them, or attaches them once enrolled.
  Request connect(Fleet& fleet);
  // With an extension, in version 2 of the protocol.
  Answer ask(Fleet& fleet, const Request& request, std::optional<RequestExtension> extension = {});
  // Both of the above, which must succeed.
  void join(Fleet& fleet, std::optional<RequestExtension> extension = {});
  // The same clients on another link, or only the first of them.
  [[nodiscard]] Clients on_link(uint32_t nth) const;
  [[nodiscard]] Clients first_on_link(uint32_t nth) const;

  [[nodiscard]] uint32_t first() const { return first_; }
  [[nodiscard]] uint32_t link() const { return link_; }
  [[nodiscard]] size_t size() const { return credentials_.size(); }
  [[nodiscard]] SecretWord tag(size_t offset) const { return credentials_[offset].tag; }
  // The one that was running when they last joined in version 2.
  [[nodiscard]] const IncarnationId& incarnation() const { return incarnation_; }

  // On a board, once they have joined. The tables of all, one after another.
  void send_tables(Fleet& fleet, ConstBytes tables);
  // Seals the plain bundles of the first clients, each with room for its tag, in place.
  void seal(uint64_t epoch, Bytes bundles) const;
  void upload(Fleet& fleet, uint64_t epoch, ConstBytes bundles) const;
  // The plain mailboxes of all.
  std::vector<Buffer> download(Fleet& fleet, uint64_t epoch) const;

 private:
  Buffer exchange(Fleet& fleet, ConstBytes request);
  [[nodiscard]] SessionKey session(size_t offset) const;

  const Plan* plan_;
  Secrets* secrets_;
  uint32_t first_;
  uint32_t count_;
  uint32_t home_;
  uint32_t link_;
  Channel channel_{};
  std::vector<Credential> credentials_;
  std::vector<crypto::Block> keys_;
  IncarnationId incarnation_{};
};

}  // namespace teems::audit
