// What a channel does for its server, and what it may see of it.
#pragma once

#include <optional>

#include "enclave/ecalls.hpp"
#include "enclave/memory.hpp"
#include "enclave/registry.hpp"

namespace teems {

// This server's clients, by their local numbers. It shows no key of theirs.
class Home {
 public:
  explicit Home(const Memory& memory)
      : restarts_(memory.restarts),
        keys_(memory.keys),
        accounts_(memory.accounts),
        credentials_(memory.credentials),
        sessions_(memory.sessions),
        notices_(memory.notices),
        links_(memory.links),
        servers_(memory.peers.size()) {}

  // These six are public. A provisional enrolment counts.
  [[nodiscard]] bool is_enrolled(size_t local) const {
    return accounts_[local].standing != Standing::free;
  }
  // The spare banks follow the clients' own.
  [[nodiscard]] size_t bank_of(size_t local) const {
    const size_t spare = accounts_[local].spare_bank;
    return spare == 0 ? local : accounts_.size() + spare - 1;
  }
  [[nodiscard]] size_t banks_in_use() const {
    return accounts_.size() + used_spare_banks(accounts_);
  }
  // Of those in use.
  [[nodiscard]] bool may_hold_posts(size_t bank) const {
    return bank >= accounts_.size() || is_enrolled(bank) || accounts_[bank].evictions > 0;
  }
  [[nodiscard]] bool is_included(size_t local) const {
    return sessions_[local].included_epoch == restarts_->epoch;
  }
  // It is included, and still on a link that has brought its whole table of follows.
  [[nodiscard]] bool is_listening(size_t local) const {
    const uint32_t link = sessions_[local].link;
    return is_included(local) && link != 0 && links_[link - servers_].follows_due == 0;
  }
  [[nodiscard]] SecretWord tag(size_t local) const { return credentials_[local].tag; }
  // The head of the client's next mailbox.
  [[nodiscard]] Notice& notice(size_t local) const { return notices_[local]; }
  [[nodiscard]] const RestartHistory& restarts() const { return *restarts_; }
  [[nodiscard]] const crypto::Key& fleet_key() const { return keys_->fleet_key; }

 private:
  const RestartHistory* restarts_;
  const ServerKeys* keys_;
  std::span<const Account> accounts_;
  std::span<const Credential> credentials_;
  std::span<const ClientSession> sessions_;
  std::span<Notice> notices_;
  std::span<const ClientLink> links_;
  size_t servers_;
};

// One frame's bundles in the clear, on one thread. Row i is of the local client `first_local + i`.
struct Bundles {
  Rows plain;
  size_t first_local;
  std::span<const uint32_t> included;  // The rows that may be read.
  size_t thread;
  crypto::Suite& suite;
};

// The arguments of the ECALL `seal`. Both buffers are the host's.
struct HostCall {
  Sealable what;
  Stage stage;
  uint32_t& cursor;
  ConstBytes in;
  Bytes out;
  size_t& written;
};

// A channel on one server. Its part between the close and the release is in the schedule.
// The first three run on several threads at once, for different clients.
class ChannelState {
 public:
  ChannelState() = default;
  ChannelState(const ChannelState&) = delete;
  ChannelState& operator=(const ChannelState&) = delete;
  virtual ~ChannelState() = default;

  // Starts to load what `ingest` will write, while the cipher opens this client's bundle.
  virtual void prefetch_for(size_t local) const = 0;
  virtual void ingest(const Context& context, const Bundles& bundles) = 0;
  // These get the whole mailbox or folded parcel, and touch only the channel's own field.
  virtual void write_mailbox(size_t local, uint8_t* mailbox) const = 0;
  virtual void fold(uint64_t epoch, const uint8_t* mailbox, uint8_t* folded) const = 0;

  // One entry of the table that a client sends when it attaches. They come in order.
  virtual void take_follow(const Context& /*context*/, size_t /*local*/, size_t /*place*/,
                           const uint8_t* /*entry*/) {}
  // Nothing if the call is for another channel.
  virtual std::optional<Status> answer(const Context& /*context*/, const HostCall& /*call*/) {
    return std::nullopt;
  }
  // Whether the host has brought back all that the sealed state says it stored for this channel.
  [[nodiscard]] virtual bool is_restored() const { return true; }
};

using ChannelStates = std::vector<std::unique_ptr<ChannelState>>;

// Takes all of a server's memory from the schedule, and has the channels write the rest of it.
Memory lay_out(Schedule& schedule, ChannelStates& states);
// The schedule with no memory behind it: to be read, never run.
Schedule outline_of(const Plan& plan);

}  // namespace teems
