// An epoch: bundles in, the channels' schedule, mailboxes out. Unless one says otherwise, each of
// these reveals only the plan.
#pragma once

#include "enclave/server.hpp"

namespace teems {

// epoch.cpp: does the work that the present stage has waited for, and enters the next.
Status advance(Server& server);

// bundles.cpp. `sealed` is the host's, and holds the bundles of the clients from `first_local` on.
// Returns how many it included. Reveals: which those are.
size_t ingest_bundles(Server& server, uint32_t link, size_t first_local, ConstBytes sealed,
                      size_t thread);

struct MailboxFrame {
  uint32_t link;
  uint32_t first_local;  // The link's first client.
  uint32_t offset;       // Among the link's clients.
  uint32_t count;
  uint8_t* out;  // The host's.
};

// mailboxes.cpp. The first writes a client's mailbox in the clear.
void write_mailbox(const Server& server, size_t local, uint8_t* out);
void seal_mailbox_frame(Server& server, const MailboxFrame& frame, size_t thread);

}  // namespace teems
