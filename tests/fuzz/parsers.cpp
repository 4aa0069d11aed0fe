// Brings one parser to where it reads, and gives it the input. The first byte says which.
#include "input.hpp"
#include "swarm/swarm.hpp"

namespace teems::hostile {
namespace {

// Every client writes to the next, so that parcels and states have something in them.
void run_busy_epoch(Fleet& fleet, std::vector<Session>& sessions) {
  for (Session& session : sessions) {
    const Plan& plan = session.node->plan;
    for (uint32_t offset = 0; offset < session.credentials.size(); offset++) {
      Bundle bundle(plan);
      if (plan.out_slots > 0) {
        bundle.write(plan.out_slots - 1, 0, sessions[0].credentials[0].tag.raw(), {}, 0);
      }
      const uint64_t epoch = session.node->progress().epoch;
      for (size_t slot = 0; slot < plan.params.post_out; slot++) {
        bundle.post(slot, {1 + (epoch + slot) % plan.params.post_keep, 0, {}, {0, 0}});
      }
      bundle.report({{offset % 3, 0}, kPollKeyBytes + 1, epoch});
      session.send(session.seal_bundle(bundle.plain, epoch, offset));
    }
  }
  require(fleet.run_to(Stage::ingest) == Status::ok, "an honest epoch failed");
}

// The fleet must outlive whatever a client sent.
void finish_epoch(Fleet& fleet, uint32_t link) {
  require(fleet.run_to(Stage::release) == Status::ok, "a client stopped the fleet");
  fleet.node(0).drain(link);
}

void parameters(World& world, Input& input) {
  const auto config = input.value<Config>();
  if (fault_of(config.params) == nullptr) {
    const Plan plan = make_plan(config.params);
    const size_t rows = std::max(plan.sent_rows, plan.home_rows);
    require(plan.arena_bytes / config.params.msg_size >= rows, "a size overflowed");
  }
  SeededPlatform platform(world, nullptr);
  Enclave enclave(platform);
  if (enclave.open(config, {}) == Status::ok) enclave.pin(input.rest());
}

// Shapes that are too slow for the other targets: many slots, long rows, long cycles.
void shapes(World& world, Input& input) {
  Params params{1,
                1 + input.below(40),
                1 + input.below(6),
                1 + input.below(3),
                64 + 16 * input.below(20),
                input.below(9),
                input.below(9),
                input.below(9),
                input.below(65),
                1 + input.below(9),
                engine_number(input.below(engines().size())),
                input.below(3)};
  if (input.below(2) == 1) input.add_board(params, 12);
  if (input.below(2) == 1) input.add_tally(params);
  Fleet fleet(world, params);
  if (fleet.node(0).opened != Status::ok) return;
  require(fleet.start() == Status::ok, "an honest start failed");
  auto sessions = enrol_everyone(fleet);
  run_busy_epoch(fleet, sessions);
}

void client_frames(World& world, Input& input) {
  Fleet fleet(world, input.small_params());
  fleet.start();
  Session session(fleet.node(0), fleet.keys);
  const uint32_t depth = input.below(3);
  input.damage(session.table);
  if (depth == 0) fleet.node(0).enclave.reset_link(session.link, true);
  if (depth == 2) session.enrol(0, clients_on(fleet.node(0).plan.params, 0));
  Buffer waiting = input.take(input.below(256));
  fleet.node(0).feed(session.link, waiting);
  append(waiting, input.rest());
  fleet.node(0).feed(session.link, waiting);
  finish_epoch(fleet, session.link);
}

void bundles(World& world, Input& input) {
  Fleet fleet(world, input.small_params());
  fleet.start();
  auto sessions = enrol_everyone(fleet);
  for (Session& session : sessions) {
    const size_t size = session.node->plan.bundle_bytes - crypto::kTagBytes;
    for (uint32_t offset = 0; offset < session.credentials.size(); offset++) {
      Buffer plain = input.take(size);
      plain.resize(size);
      require(session.send(session.seal_bundle(plain, 1, offset)) == Status::ok,
              "a bundle's contents caused an error");
    }
  }
  finish_epoch(fleet, sessions[0].link);
}

void peer_frames(World& world, Input& input) {
  Fleet fleet(world, input.small_params());
  uint32_t spared = input.below(128);
  fleet.tamper = [&](uint32_t, uint32_t, Buffer& frames) {
    if (frames.empty()) return;
    if (spared == 0) {
      input.damage(frames);
    } else {
      spared--;
    }
  };
  if (fleet.start() != Status::ok) return;
  Session session(fleet.node(0), fleet.keys);
  session.enrol(0);
  if (fleet.run_to(Stage::release) == Status::ok) session.collect();
}

Params storing_params(Input& input) {
  Params params = input.small_params();
  params.backlog = 1 + input.below(5);
  return params;
}

void sealed_state(World& world, Input& input) {
  const Params params = storing_params(input);
  Fleet fleet(world, params);
  fleet.start();
  auto sessions = enrol_everyone(fleet);
  run_busy_epoch(fleet, sessions);
  // Most of a state is unused history, so the damage goes to its two ends.
  Buffer& state = fleet.states[0];
  for (const size_t start : {size_t{0}, size_t{704}, state.size() - 512}) {
    Buffer part(&state[start], &state[start] + 512);
    input.damage(part);
    std::copy_n(part.begin(), std::min<size_t>(part.size(), 512), &state[start]);
  }
  input.damage(state);
  Fleet again(world, params, fleet.states);
  again.restore(fleet.logs);
  if (again.start() != Status::ok) return;
  Session session(again.node(0), again.keys);
  if (session.enrol(kAnyId) != Answer::accepted) {
    session = Session(again.node(0), again.keys);
    session.attach(0, sessions[0].credentials[0]);
  }
  const uint64_t epoch = again.node(0).progress().epoch;
  if (session.shaken) session.send(session.seal_bundle(Bundle(again.node(0).plan).plain, epoch));
  if (again.run_to(Stage::release) == Status::ok) session.collect();
}

void parcels(World& world, Input& input) {
  Params params = storing_params(input);
  params.servers = 1 + params.servers % 2;
  if (is_paced(params)) return;
  Fleet fleet(world, params);
  fleet.start();
  auto sessions = enrol_everyone(fleet);
  Buffer stored;
  for (size_t epochs = 1 + input.below(3); epochs > 0; epochs--) {
    run_busy_epoch(fleet, sessions);
    append(stored, Bytes(fleet.parcels[0]).first(fleet.node(0).plan.parcel_bytes));
    input.damage(stored);
    if (input.below(2) == 0) stored = fleet.node(0).seal(Sealable::fold, Buffer(stored));
  }
  fleet.node(0).seal(Sealable::fold, input.rest());
}

// The clear cipher lets a host write its own entries and checkpoints.
void board_log(World& world, Input& input) {
  Params params = storing_params(input);
  input.add_board(params, 3);
  Fleet fleet(world, params);
  fleet.start();
  auto sessions = enrol_everyone(fleet);
  for (size_t epochs = 1 + input.below(6); epochs > 0; epochs--) {
    run_busy_epoch(fleet, sessions);
    if (input.below(4) == 3) fleet.logs[0] = fleet.node(0).seal(Sealable::cells);
  }
  input.damage(fleet.logs[0]);
  Fleet again(world, params, fleet.states);
  again.restore(fleet.logs);
  if (again.start() != Status::ok) return;
  Session session(again.node(0), again.keys);
  input.damage(session.table);
  session.attach(0, sessions[0].credentials[0]);
  session.send(session.seal_bundle(Bundle(again.node(0).plan).plain, session.reply.epoch));
  finish_epoch(again, session.link);
}

// Plays a server that holds the true keys and says anything. The swarm has real ciphers.
void swarm_side(World& world, Input& input) {
  world.rules = {.record_nonces = false};
  crypto::Suite& suite = *world.suite;
  static const crypto::Identity server{{1}, suite.x25519_public({1})};
  Params params = input.small_params();
  params.servers = 1;
  // A swarm uses one channel at a time.
  if (has_board(params) || has_tally(params)) {
    params.token_out = params.token_in = params.id_out = params.id_in = 0;
  }
  if (has_board(params) && has_tally(params)) return;
  swarm::Swarm swarm(params, server.public_key, {{0, {}}}, {.epochs = 8});
  swarm::ClientGroup& group = swarm.group(0);
  const auto deliver = [&](Buffer frame) {
    if (input.below(8) == 7) input.damage(frame);
    group.feed(Buffer(frame));
  };

  Buffer heard(make_plan(params).max_frame_bytes);
  group.drain(heard);
  crypto::HandshakeMessage reply;
  Channel channel{
      *crypto::respond(suite, world.prng, manifest_hash(suite, params, server.public_key), server,
                       nullptr, load<crypto::HandshakeMessage>(&heard[sizeof(FrameHeader)]), reply),
      0, 0};
  const auto deliver_control = [&](ConstBytes honest) {
    Buffer plain(honest.begin(), honest.end());
    input.damage(plain);
    Buffer frame(plain.size() + Channel::kOverhead);
    channel.seal_control(suite, plain, frame.data());
    deliver(frame);
  };
  const auto key = session_key(suite, {}, channel.session.handshake_hash).key;
  const size_t size = make_plan(params).mailbox_bytes - crypto::kTagBytes;
  try {
    deliver(frame_of(Kind::handshake, reply));
    deliver_control(bytes_of(Reply{Answer::accepted, 0, params.clients, 0, 1}));
    deliver_control(Buffer(params.clients * sizeof(Credential)));
    for (uint64_t epoch = 1; epoch <= 8 && !input.empty(); epoch++) {
      if (!group.joined() || !group.finished()) break;
      swarm.begin_epoch();
      group.drain(heard);
      Buffer body;
      append(body, bytes_of(BatchHeader{epoch, 0, params.clients}));
      for (size_t client = 0; client < params.clients; client++) {
        Buffer mailbox(size);
        input.damage(mailbox);
        mailbox.resize(size + crypto::kTagBytes);
        suite.seal(key, nonce_of(Purpose::mailbox, epoch), {}, {mailbox.data(), size},
                   mailbox.data(), &mailbox[size]);
        append(body, mailbox);
      }
      deliver(frame_of(Kind::mailboxes, body));
    }
    group.feed(input.take(input.below(256)));
    swarm.import_tags(0, input.take(input.below(256)));
    swarm.import_tokens(0, input.rest());
  } catch (const swarm::LinkFault&) {
  } catch (const std::invalid_argument&) {
  }
}

}  // namespace
}  // namespace teems::hostile

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace teems::hostile;  // NOLINT(google-build-using-namespace)
  constexpr std::array kTargets{parameters,   shapes,  client_frames, bundles,  peer_frames,
                                sealed_state, parcels, swarm_side,    board_log};
  Input input({data, size});
  World world(0, kFuzzRules);
  kTargets[input.below(kTargets.size())](world, input);
  world.check_nonces();
  return 0;
}
