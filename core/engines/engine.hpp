// All that an engine needs. docs/engines.md is the guide.
//
// An engine gets each server's outgoing rows, in the order of their senders. A row is padding, or
// has a route that names a home server and a slot there; no two name the same. The engine must
// bring each row to its slot, and leave padding in the others.
#pragma once

#include "enclave/fleet_sort.hpp"
#include "enclave/random_buckets.hpp"
#include "enclave/registry.hpp"
#include "engines/row.hpp"

namespace teems {

// The sizes for dealing rows out evenly and then routing them home.
struct Buckets {
  // Each server deals at least `rows` rows.
  Buckets(const Plan& plan, size_t rows);
  explicit Buckets(const Plan& plan) : Buckets(plan, plan.sent_rows) {}

  size_t share_rows;  // Dealt from one server to one server.
  size_t dealt_rows;
  size_t bucket_rows;  // Routed from one server to one server.
  size_t routed_rows;
  size_t buffer_rows;  // Enough for all of these, and for the slots.
};

// Each of these adds to the schedule, and reveals only its counts. `routes` must hold the rows'
// routes, and the first two keep it so.

// Sorts the first `count` rows by route.
void sort_rows(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t count);
// The same for rows that are a sorted run of `run` from each server.
void merge_rows(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t run);

// The next two take rows that are sorted, or else in sorted runs of `run`. They then merge them on
// the way, in fewer passes than `merge_rows` or `sort_rows` would take before them.
inline constexpr size_t kOneRun = kMaxRows;

// The round "route". `dealt` holds this server's share of a round-robin deal of sorted rows: only
// that keeps a bucket from overflowing. Leaves a sorted bucket from each server in `routed`.
void route_home(Schedule& epoch, const Buckets& buckets, Rows dealt, Rows routed,
                std::span<SecretWord> routes, size_t run = kOneRun);

// Moves each row to its slot. The first `count` are this server's own or padding.
void fill_slots(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t count,
                size_t run = kOneRun);

// The steps "route" and "store", for a `dealt` that holds a sorted share from each server.
// Returns whichever buffer ends up with the slots.
Rows deliver(Schedule& epoch, const Buckets& buckets, Rows dealt, Rows spare,
             std::span<SecretWord> routes);

}  // namespace teems
