// docs/protocol.md once more, in maps and branches: what each mailbox must hold.
#pragma once

#include <map>

#include "fleet.hpp"

namespace teems::hostile {

struct Address {
  uint32_t id;
  uint64_t tag;
  bool operator==(const Address&) const = default;
};

struct Lease {
  Address holder;
  Address receiver;
  uint64_t slot;
  uint64_t phase;
  uint64_t last_epoch;
};

// One line of events. A copy is a fork, as is a start from an old state.
struct History {
  uint64_t epoch = 0;  // The last that was completed.
  std::map<uint32_t, Credential> enrolled;
  std::map<std::array<uint64_t, 3>, Lease> leases;  // By receiver, slot and phase.
  std::map<std::array<uint64_t, 4>, Lease> tokens;  // By their bytes.
};

class EpochModel {
 public:
  // `present` has everyone with a credential, provisional or not, and `bundles` the included ones.
  EpochModel(const Plan& plan, const History& before, const std::map<uint32_t, Credential>& present,
             const std::map<uint32_t, Buffer>& bundles);

  // Throws a Violation unless the mailbox is one that is due. Learns the token in it.
  void check(const Mailbox& mailbox);

  History after;
  size_t token_messages = 0;
  size_t id_messages = 0;

 private:
  struct Letter {
    Buffer delivered;
    uint64_t tag;
  };
  struct Due {
    uint64_t tag = 0;
    bool included = false;
    uint64_t valid_tokens = 0;
    std::optional<Lease> grant;
    std::map<uint64_t, Buffer> by_slot;
    std::vector<Letter> by_id;
  };

  void read_messages(Address sender, const Buffer& bundle);
  void read_request(Address receiver, const Control& control);
  void check_id_mail(const Due& due, const uint8_t* messages) const;

  Params params_;
  std::map<uint32_t, Due> due_;
};

struct Parcel {
  ParcelHeader header;
  Buffer plain;
};

// Empty unless the frame was sealed for this credential.
std::optional<Parcel> open_parcel(World& world, ConstBytes frame, const Credential& credential);

// What the parcels of these mailboxes must fold into.
Buffer fold_model(const Plan& plan, const std::vector<Mailbox>& mailboxes);

}  // namespace teems::hostile
