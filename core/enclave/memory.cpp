#include "enclave/channel.hpp"
#include "enclave/free_ids.hpp"
#include "enclave/mail_layout.hpp"

namespace teems {
namespace {

ChannelStates open_channels(Schedule& schedule, const Home& home) {
  const Params& params = schedule.plan.params;
  ChannelStates states;
  FieldBytes start = kFirstFields;
  for (const ChannelType& channel : channels()) {
    const FieldBytes fields = channel.fields(params);
    // A fleet with no channel at all still runs the first one's rounds.
    if (fields.bundle + fields.mailbox > 0 || (channel.position == 0 && !is_paced(params))) {
      states.push_back(channel.open(schedule, home, start));
    }
    start += fields;
  }
  return states;
}

}  // namespace

Memory lay_out(Schedule& schedule, ChannelStates& states) {
  const Plan& plan = schedule.plan;
  const Params& params = plan.params;
  Memory memory{};
  memory.restarts = schedule.keep<RestartHistory>(1).data();
  memory.accounts = schedule.keep<Account>(plan.max_clients);
  memory.public_bytes = schedule.durable_bytes();
  memory.keys = schedule.keep<ServerKeys>(1).data();
  memory.credentials = schedule.keep<Credential>(plan.max_clients);

  memory.manifest_keys = schedule.take<crypto::Key>(params.servers);
  memory.hellos = schedule.take<Hello>(params.servers + 1);
  memory.commit_marks = schedule.take<uint8_t>(params.servers);
  memory.peers = schedule.take<PeerLink>(params.servers);
  memory.links = schedule.take<ClientLink>(plan.client_links);
  memory.sessions = schedule.take<ClientSession>(plan.max_clients);
  memory.member_keys = schedule.take<crypto::Key>(params.backlog > 0 ? plan.max_clients : 0);
  memory.taken_marks = schedule.take<uint8_t>(FreeIds::marks_for(plan.max_clients));
  memory.notices = schedule.take<Notice>(plan.max_clients);
  for (size_t thread = 0; thread < params.threads; thread++) {
    memory.thread_scratch[thread] = {schedule.take<uint8_t>(plan.max_frame_bytes),
                                     schedule.take<uint32_t>(plan.frame_bundles)};
  }
  states = open_channels(schedule, Home(memory));
  memory.scratch = schedule.take<uint8_t>(
      oblivious::scratch_bytes(schedule.most_rows(), params.msg_size, params.threads));
  memory.backlog = schedule.take<uint8_t>(params.backlog > 0 ? plan.folded_bytes : 0);

  memory.version_1_bytes = schedule.durable_bytes();
  const size_t stored_clients = params.backlog > 0 ? plan.max_clients : 0;
  memory.parcel_chains = schedule.keep<ParcelChain>(stored_clients);
  memory.last_positions = schedule.keep<LastPositions>(stored_clients);
  memory.parcel_keys = schedule.keep<ParcelKeys>(stored_clients);
  memory.durable_bytes = schedule.durable_bytes();
  return memory;
}

Schedule outline_of(const Plan& plan) {
  Schedule schedule(plan, nullptr);
  ChannelStates states;
  lay_out(schedule, states);
  return schedule;
}

}  // namespace teems
