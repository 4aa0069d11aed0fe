// Untrusted: a group of clients whose plain bundles and mailboxes lie open to its caller.
#pragma once

#include <algorithm>

#include "swarm/client_group.hpp"

namespace teems::swarm {

class ManualClients final : public ClientBehaviour {
 public:
  ManualClients(const Params& params, ConstBytes server_keys, uint32_t home,
                const crypto::Block& invitation)
      : plan_(make_plan(params)),
        home_(plan_, server_keys, home),
        group_(home_, 0, clients_on(params, home), invitation, *this),
        bundles_(group_.clients() * bundle_bytes()),
        mailboxes_(group_.clients() * mailbox_bytes()),
        follows_(group_.clients() * plan_.params.follows * plan_.follow_bytes),
        absent_(group_.clients()) {}

  ClientGroup& group() { return group_; }

  // Sets part of a client's next bundle, which is otherwise padding.
  void write(size_t offset, size_t at, ConstBytes data) {
    if (offset >= group_.clients() || at > bundle_bytes() || data.size() > bundle_bytes() - at) {
      throw std::out_of_range("no bundle has that place");
    }
    std::copy(data.begin(), data.end(), bundles_.data() + offset * bundle_bytes() + at);
  }

  // Sets a client's table of follows, for when the group next joins.
  void set_follows(size_t offset, ConstBytes table) {
    if (offset >= group_.clients() || table.size() != follows_.size() / group_.clients()) {
      throw std::out_of_range("no client has such a table");
    }
    std::copy(table.begin(), table.end(), follows_.data() + offset * table.size());
  }

  [[nodiscard]] ConstBytes mailbox(size_t offset) const {
    if (offset >= group_.clients()) throw std::out_of_range("no client has that offset");
    return {&mailboxes_[offset * mailbox_bytes()], mailbox_bytes()};
  }

  [[nodiscard]] ConstBytes mailboxes() const { return mailboxes_; }

  void set_absent(size_t offset, bool is_absent) { absent_.at(offset) = is_absent; }

 private:
  [[nodiscard]] size_t bundle_bytes() const { return plan_.bundle_bytes - crypto::kTagBytes; }
  [[nodiscard]] size_t mailbox_bytes() const { return plan_.mailbox_bytes - crypto::kTagBytes; }

  [[nodiscard]] bool absent(size_t offset) const override { return absent_[offset]; }
  void write_follow(size_t offset, size_t place, Bytes entry) override {
    std::copy_n(&follows_[(offset * plan_.params.follows + place) * entry.size()], entry.size(),
                entry.begin());
  }
  void write_bundle(size_t offset, Bytes bundle) override {
    std::swap_ranges(bundle.begin(), bundle.end(), &bundles_[offset * bundle_bytes()]);
  }
  void read_mailbox(size_t offset, ConstBytes mailbox) override {
    std::copy(mailbox.begin(), mailbox.end(), &mailboxes_[offset * mailbox_bytes()]);
  }

  Plan plan_;
  HomeServer home_;
  ClientGroup group_;
  std::vector<uint8_t> bundles_;
  std::vector<uint8_t> mailboxes_;
  std::vector<uint8_t> follows_;
  std::vector<bool> absent_;
};

}  // namespace teems::swarm
