// The steps of an epoch, one file each. Unless one says otherwise, it reveals only the plan.
#pragma once

#include "enclave/server.hpp"

namespace teems {

// Rows for one task of a light loop.
inline constexpr size_t kRowGrain = 16384;

// epoch.cpp: does the work that the present stage has waited for, and enters the next.
Status advance(Server& server);

// ingest.cpp. `sealed` is the host's, and holds the bundles of the clients from `first_local` on.
// Returns how many it included. Reveals: which those are.
size_t ingest_bundles(Server& server, uint32_t link, size_t first_local, ConstBytes sealed,
                      size_t thread);
void pad_absent_clients(Server& server);

// admit.cpp: the first begins admission, and the second takes it on from each of its rounds.
void set_addressee(Server& server, size_t item, SecretWord id, SecretWord tag);
void begin_admission(Server& server);
void continue_admission(Server& server);
void apply_verdicts(Server& server);

// deal.cpp
void deal(Server& server);

// route.cpp
void route(Server& server);
// Sorts a buffer that holds a sorted run from each server.
void merge_runs(Server& server, size_t buffer, size_t run_rows);
// Moves the first `filled` rows to the places in memory.routes, among `count` rows.
void spread_rows(Server& server, size_t buffer, size_t filled, size_t count);

// store.cpp
void store_in_slots(Server& server);
// Writes a client's mailbox in the clear.
void write_mailbox(const Server& server, size_t local, uint8_t* out);
void drain_mailboxes(Server& server, uint32_t link, Bytes out, size_t& written);

}  // namespace teems
