#include "enclave/memory.hpp"

#include <algorithm>

namespace teems {
namespace {

oblivious::Tape take_tape(Arena& arena, size_t bytes) { return {arena.take<uint8_t>(bytes)}; }

size_t merge_tape_bytes(size_t count, size_t run) {
  return count == 0 ? 0 : oblivious::tape_bytes(count, run);
}

Admission lay_out_admission(const Plan& plan, Arena& arena) {
  Admission admission{};
  const size_t items = plan.column_items;
  const size_t servers = plan.params.servers;
  if (items == 0) return admission;
  // The shift appends half of the next column to the first buffers.
  const std::array<size_t, 2> sizes{servers > 1 ? items + items / 2 : items,
                                    servers > 1 ? items : 0};
  for (size_t i = 0; i < 2; i++) {
    admission.columns[i] = {arena.take<SecretWord>(sizes[i]), arena.take<SecretWord>(sizes[i])};
    admission.verdicts[i] = arena.take<uint8_t>(sizes[i]);
  }
  admission.look = {arena.take<SecretWord>(plan.params.id_in),
                    arena.take<SecretWord>(plan.params.id_in)};
  admission.tapes[0] = take_tape(arena, oblivious::tape_bytes(items, 1));
  if (servers > 1) {
    admission.tapes[1] = take_tape(arena, oblivious::tape_bytes(items, items / servers));
    admission.tapes[2] = take_tape(arena, oblivious::tape_bytes(items, items / servers));
    admission.tapes[3] = take_tape(arena, oblivious::tape_bytes(items, items / 2));
  }
  return admission;
}

void lay_out_routing(const Plan& plan, Arena& arena, Memory& memory) {
  const Params& params = plan.params;
  const bool waksman = params.engine == Engine::waksman;
  const size_t buffer_bytes = plan.buffer_rows * params.msg_size;
  memory.rows[0] = arena.take<uint8_t>(buffer_bytes);
  memory.rows[1] = arena.take<uint8_t>(params.servers > 1 || waksman ? buffer_bytes : 0);
  memory.routes = arena.take<SecretWord>(plan.buffer_rows);
  memory.tape = take_tape(arena, std::max({waksman ? 0 : merge_tape_bytes(plan.dealt_rows, 1),
                                           merge_tape_bytes(plan.dealt_rows, plan.share_rows),
                                           merge_tape_bytes(plan.routed_rows, plan.bucket_rows)}));
  if (waksman) {
    memory.waksman = arena.take<uint8_t>(oblivious::Waksman::memory_bytes(plan.dealt_rows));
    memory.order = arena.take<uint32_t>(plan.dealt_rows);
  }
  memory.scratch = arena.take<uint8_t>(oblivious::scratch_bytes(
      std::max(plan.buffer_rows, plan.column_items), params.msg_size, params.threads));
}

}  // namespace

Memory lay_out(const Plan& plan, Arena& arena) {
  const Params& params = plan.params;
  Memory memory{};
  memory.restarts = arena.take<RestartHistory>(1).data();
  memory.accounts = arena.take<Account>(plan.max_clients);
  memory.public_bytes = arena.used();
  memory.keys = arena.take<ServerKeys>(1).data();
  memory.credentials = arena.take<Credential>(plan.max_clients);
  memory.grants = arena.take<Grant>(plan.max_clients * plan.client_grants);
  memory.version_1_bytes = arena.used();
  const size_t stored_clients = params.backlog > 0 ? plan.max_clients : 0;
  memory.parcel_chains = arena.take<ParcelChain>(stored_clients);
  memory.last_positions = arena.take<LastPositions>(stored_clients);
  memory.parcel_keys = arena.take<ParcelKeys>(stored_clients);
  memory.durable_bytes = arena.used();
  arena.guard();

  memory.manifest_keys = arena.take<crypto::Key>(params.servers);
  memory.hellos = arena.take<Hello>(params.servers + 1);
  memory.commit_marks = arena.take<uint8_t>(params.servers + 1);
  memory.peers = arena.take<PeerLink>(params.servers);
  memory.links = arena.take<ClientLink>(plan.client_links);
  memory.sessions = arena.take<ClientSession>(plan.max_clients);
  memory.notices = arena.take<Notice>(plan.max_clients);
  for (size_t thread = 0; thread < params.threads; thread++) {
    memory.thread_scratch[thread] = {
        arena.take<uint8_t>(plan.max_frame_bytes),
        arena.take<MacBlock>(kMacBlocks * plan.frame_bundles * (params.token_out + 1)),
        arena.take<uint32_t>(plan.frame_bundles)};
  }
  lay_out_routing(plan, arena, memory);
  memory.admission = lay_out_admission(plan, arena);
  memory.backlog = arena.take<uint8_t>(params.backlog > 0 ? plan.folded_bytes : 0);
  return memory;
}

}  // namespace teems
