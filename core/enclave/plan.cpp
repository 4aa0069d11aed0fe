#include "enclave/plan.hpp"

#include <algorithm>

#include "enclave/memory.hpp"
#include "enclave/sealed_state.hpp"
#include "enclave/wire.hpp"

namespace teems {
namespace {

constexpr size_t kMaxClients = size_t{1} << 26U;
constexpr size_t kMaxFoldedBytes = size_t{64} << 20U;
constexpr size_t kMaxAttachedLinks = 65536;
constexpr size_t kSpareLinks = 512;  // For handshakes, and for links that are being replaced.
constexpr size_t kSuiteBytes = 16384;
constexpr size_t kParcelOverhead = sizeof(FrameHeader) + sizeof(ParcelHeader) + crypto::kTagBytes;

bool within(size_t value, size_t low, size_t high) { return low <= value && value <= high; }

size_t backlog_bytes(const Params& params) {
  const size_t backlogs = size_t{params.token_cycle} * params.token_in + (params.id_in > 0 ? 1 : 0);
  return backlogs * params.backlog * params.msg_size;
}

size_t column_items(const Params& params, size_t max_clients) {
  if (params.id_out == 0 || params.id_in == 0) return 0;
  const size_t servers = params.servers;
  const size_t items = max_clients * (params.id_out + 1);
  if (servers == 1) return items;
  const size_t least_sortable = 2 * (servers - 1) * (servers - 1);
  return round_up(std::max({items, least_sortable, size_t{params.id_in}}), 2 * servers);
}

void plan_rows(Plan& plan) {
  const size_t servers = plan.params.servers;
  plan.share_rows = divide_up(plan.max_clients * plan.out_slots, servers);
  plan.dealt_rows = plan.share_rows * servers;
  plan.home_rows = plan.max_clients * plan.in_slots;
  // Round-robin hands a server at most one row above its even share from each of the others.
  const size_t bound = (plan.home_rows + servers * (servers - 1)) / servers;
  plan.bucket_rows = std::min({plan.home_rows, bound, plan.dealt_rows});
  plan.routed_rows = plan.bucket_rows * servers;
  plan.buffer_rows = std::max({plan.dealt_rows, plan.routed_rows, plan.home_rows});
  plan.column_items = column_items(plan.params, plan.max_clients);
  while ((size_t{1} << plan.slot_bits) < plan.home_rows) plan.slot_bits++;
}

void plan_frames(Plan& plan) {
  const Params& params = plan.params;
  plan.bundle_bytes = sizeof(Control) + params.token_out * sizeof(Token) +
                      plan.out_slots * params.msg_size + crypto::kTagBytes;
  plan.mailbox_bytes = sizeof(Notice) + plan.in_slots * params.msg_size + crypto::kTagBytes;
  plan.frame_bundles = std::max<size_t>(1, kMaxNoiseBytes / plan.bundle_bytes);
  plan.frame_mailboxes = std::max<size_t>(1, kMaxNoiseBytes / plan.mailbox_bytes);
  plan.parcel_bytes = kParcelOverhead + plan.mailbox_bytes - crypto::kTagBytes;
  plan.folded_bytes = kParcelOverhead + backlog_bytes(params);
  plan.max_client_frame_bytes = kBatchOverhead + plan.bundle_bytes;
  plan.max_frame_bytes =
      std::max({kBatchOverhead + kMaxNoiseBytes, plan.max_client_frame_bytes, plan.parcel_bytes});
}

}  // namespace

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
  if (params.engine > Engine::waksman) return "engine must be direct or waksman";
  if (backlog_bytes(params) > kMaxFoldedBytes) {
    return "a client's backlogs would pass 64 MiB: lower backlog, token_in, token_cycle or "
           "msg_size";
  }
  return nullptr;
}

Plan make_plan(const Params& params) {
  Plan plan{};
  plan.params = params;
  plan.max_clients = clients_on(params, 0);
  plan.client_links = std::min(plan.max_clients, kMaxAttachedLinks) + kSpareLinks;
  plan.out_slots = params.token_out + params.id_out;
  plan.in_slots = params.token_in + params.id_in;
  plan.client_grants = size_t{params.token_in} * params.token_cycle;
  plan_rows(plan);
  plan_frames(plan);

  Arena measure(nullptr);
  plan.state_bytes = sealed_state_bytes(lay_out(plan, measure).durable_bytes);
  plan.arena_bytes = measure.used();
  plan.memory_bytes = plan.arena_bytes + params.threads * kSuiteBytes;
  return plan;
}

size_t mailbox_stream_bytes(const Plan& plan, size_t clients) {
  return divide_up(clients, plan.frame_mailboxes) * kBatchOverhead + clients * plan.mailbox_bytes;
}

}  // namespace teems
