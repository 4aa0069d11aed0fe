#include "enclave/plan.hpp"

#include <algorithm>

#include "enclave/board_layout.hpp"
#include "enclave/channel.hpp"
#include "enclave/mail_layout.hpp"
#include "enclave/sealed_state.hpp"
#include "enclave/tally_layout.hpp"
#include "enclave/wire.hpp"

namespace teems {
namespace {

constexpr size_t kMaxClients = size_t{1} << 26U;
constexpr size_t kMaxFoldedBytes = size_t{64} << 20U;
constexpr size_t kMaxAttachedLinks = 65536;
constexpr size_t kSpareLinks = 512;  // For handshakes, and for links that are being replaced.
constexpr size_t kSuiteBytes = 16384;
constexpr size_t kScheduleBytes = 65536;
constexpr size_t kParcelOverhead = sizeof(FrameHeader) + sizeof(ParcelHeader) + crypto::kTagBytes;

bool within(size_t value, size_t low, size_t high) { return low <= value && value <= high; }

FieldBytes all_fields(const Params& params) {
  FieldBytes bytes = kFirstFields;
  for (const ChannelType& channel : channels()) bytes += channel.fields(params);
  return bytes;
}

void plan_frames(Plan& plan) {
  const FieldBytes fields = all_fields(plan.params);
  plan.bundle_bytes = fields.bundle + crypto::kTagBytes;
  plan.mailbox_bytes = fields.mailbox + crypto::kTagBytes;
  plan.frame_bundles = std::max<size_t>(1, kMaxNoiseBytes / plan.bundle_bytes);
  plan.frame_mailboxes = std::max<size_t>(1, kMaxNoiseBytes / plan.mailbox_bytes);
  plan.parcel_bytes = kParcelOverhead + plan.mailbox_bytes - crypto::kTagBytes;
  plan.folded_bytes = kParcelOverhead + fields.folded;
  plan.max_client_frame_bytes = kBatchOverhead + plan.bundle_bytes;
  plan.follow_bytes = BoardLayout(plan.params).follow_bytes();
  plan.max_frame_bytes =
      std::max({kBatchOverhead + kMaxNoiseBytes, plan.max_client_frame_bytes, plan.parcel_bytes});
}

// All but the sizes of memory, which follow from the schedule.
Plan plan_traffic(const Params& params) {
  Plan plan{};
  plan.params = params;
  plan.max_clients = clients_on(params, 0);
  plan.client_links = std::min(plan.max_clients, kMaxAttachedLinks) + kSpareLinks;
  plan.out_slots = params.token_out + params.id_out;
  plan.in_slots = params.token_in + params.id_in;
  plan.client_grants = size_t{params.token_in} * params.token_cycle;
  plan.sent_rows = plan.max_clients * plan.out_slots;
  plan.home_rows = plan.max_clients * plan.in_slots;
  while ((size_t{1} << plan.slot_bits) < plan.home_rows) plan.slot_bits++;
  plan_frames(plan);
  return plan;
}

const char* fault_of_board(const Params& params) {
  if (!has_board(params)) return nullptr;
  if (!within(params.post_out, 1, kMaxSlots) || !within(params.post_in, 1, kMaxSlots) ||
      !within(params.post_keep, 1, 65536) || !within(params.follows, 1, 1024)) {
    return "a board needs post_out and post_in from 1 to 64, post_keep from 1 to 65536, and "
           "follows from 1 to 1024";
  }
  if (params.filter_depth > 256) return "filter_depth must be from 0 to 256";
  const bool fits = uint64_t{params.clients} * params.post_keep <= kMaxRows + 1;
  return fits ? nullptr : "clients times post_keep must be at most 2^31";
}

bool is_delta_within_limits(const Params& params) {
  const uint64_t digits = params.tally_delta_digits;
  if (!within(digits, 1, 999999) || params.tally_delta_places > 24) return false;
  uint64_t places = params.tally_delta_places;  // Becomes that of the first digit.
  for (uint64_t rest = digits; rest >= 10; rest /= 10) places--;
  return within(places, digits == 1 ? 1 : 2, 18);
}

const char* fault_of_tally(const Params& params) {
  if (encoded_bytes(params) <= offsetof(Params, tally_window)) return nullptr;
  if (!within(params.tally_window, 1, 1U << 30U) || !within(params.tally_rows, 1, 65536) ||
      params.tally_bound > INT32_MAX || params.tally_keys > 4096) {
    return "a tally needs a window from 1 to 2^30, rows from 1 to 65536, a bound below 2^31, and "
           "at most 4096 keys";
  }
  const bool sound = within(params.tally_epsilon, 1000, 20000000) && is_delta_within_limits(params);
  return sound && params.tally_insecure_exact <= 1
             ? nullptr
             : "a tally needs epsilon from 0.001 to 20, delta from 1e-18 to 0.1 with at most six "
               "digits, and insecure_exact of 0 or 1";
}

}  // namespace

size_t encoded_bytes(const Params& params) {
  size_t size = sizeof params;
  while (size > kFirstParamsBytes && bytes_of(params)[size - 1] == 0) size--;
  return size;
}

bool is_paced(const Params& params) {
  return (params.token_out | params.token_in | params.id_out | params.id_in) == 0 &&
         encoded_bytes(params) > kFirstParamsBytes;
}

const char* fault_of(const Params& params) {
  if (params.version != Params{}.version) return "these parameters are of another version";
  if (!within(params.clients, 1, kMaxClients)) return "clients must be from 1 to 2^26";
  if (!within(params.servers, 1, kMaxServers)) return "servers must be from 1 to 256";
  if (!within(params.threads, 1, 256)) return "threads must be from 1 to 256";
  if (!within(params.msg_size, 64, 16384) || params.msg_size % 16 != 0) {
    return "msg_size must be a multiple of 16 from 64 to 16384";
  }
  if (std::max({params.token_out, params.token_in, params.id_out, params.id_in, params.backlog}) >
      kMaxSlots) {
    return "slot counts and backlog must be from 0 to 64";
  }
  if (!within(params.token_cycle, 1, 256)) return "token_cycle must be from 1 to 256";
  if (find_engine(params.engine) == nullptr) return "this build has no engine with that number";
  if (const char* fault = fault_of_board(params)) return fault;
  if (const char* fault = fault_of_tally(params)) return fault;
  if (all_fields(params).folded > kMaxFoldedBytes) {
    return "a client's backlogs would pass 64 MiB: lower backlog, token_in, token_cycle or "
           "msg_size";
  }
  const Plan plan = plan_traffic(params);
  if (std::max(plan.sent_rows, plan.home_rows) > kMaxRows) return kTooManyRows;
  return outline_of(plan).refusal();
}

Plan make_plan(const Params& params) {
  Plan plan = plan_traffic(params);
  const Schedule outline = outline_of(plan);
  plan.durable_bytes = outline.durable_bytes();
  plan.state_bytes = sealed_state_bytes(params, plan.durable_bytes);
  plan.arena_bytes = plan.durable_bytes + outline.working_bytes();
  plan.memory_bytes = plan.arena_bytes + params.threads * kSuiteBytes + kScheduleBytes;
  return plan;
}

size_t mailbox_stream_bytes(const Plan& plan, size_t clients) {
  return divide_up(clients, plan.frame_mailboxes) * kBatchOverhead + clients * plan.mailbox_bytes;
}

}  // namespace teems
