// One test for each thing that a host with old sealed states might try, under the real ciphers.
#include <gtest/gtest.h>

#include "channels/mail_tokens.hpp"
#include "model.hpp"
#include "platform/cpu.hpp"
#include "swarm/manual_clients.hpp"

namespace teems::hostile {
namespace {

constexpr uint32_t kDealRound = 24;

constexpr Params kParams{.clients = 3, .servers = 3, .msg_size = 64, .backlog = 2};
constexpr std::array<uint8_t, 4> kBody{1, 2, 3, 4};

// Clients 0 and 1 are enrolled in `old_states`, which are of epoch 1.
class KeysAndRestarts : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(fleet->start(), Status::ok);
    enrol(0);
    enrol(1);
    epoch({{0, Bundle(plan)}, {1, Bundle(plan)}});
    old_states = fleet->states;
  }
  void TearDown() override { world.check_nonces(); }

  void enrol(uint32_t id) {
    Session session(fleet->home_of(id), fleet->keys);
    require(session.enrol(id) == Answer::accepted, "an honest enrolment failed");
    credentials[id] = session.credentials[0];
    sessions.insert_or_assign(id, session);
  }

  void restart(const std::vector<Buffer>& states) {
    fleet = std::make_unique<Fleet>(world, kParams, states);
    require(fleet->start() == Status::ok, "an honest start failed");
    sessions.clear();
    for (const uint32_t id : {0, 1}) {
      sessions.emplace(id, Session(fleet->home_of(id), fleet->keys))
          .first->second.attach(id, credentials[id]);
    }
  }

  std::map<uint32_t, Buffer> epoch(const std::map<uint32_t, Bundle>& bundles = {}) {
    for (const auto& [id, bundle] : bundles) {
      Session& session = sessions.at(id);
      session.send(session.seal_bundle(bundle.plain, session.node->progress().epoch));
    }
    require(fleet->run_to(Stage::release) == Status::ok, "an honest epoch failed");
    std::map<uint32_t, Buffer> mail;
    for (auto& [id, session] : sessions) mail[id] = session.collect().at(0).plain;
    fleet->step();
    return mail;
  }

  uint64_t tag(uint32_t id) { return credentials.at(id).tag.raw(); }

  Token grant_from_0_to_1() {
    return load<Notice>(epoch({{0, Bundle(plan).grant(1, tag(1), 0, 0, 99)}})[0].data()).granted;
  }

  bool delivers(const Token& token) {
    const Bundle bundle = Bundle(plan).spend(0, token).write(0, 0, tag(0), kBody, 4);
    return epoch({{1, bundle}})[0][sizeof(Notice)] != 0;
  }

  bool id_mail_reaches_2(uint64_t tag) {
    const Buffer mailbox = epoch({{0, Bundle(plan).write(1, 2, tag, kBody, 4)}})[2];
    return mailbox[sizeof(Notice) + kParams.msg_size] != 0;
  }

  // Has `spoil` change what server 1 sends to server 0 in the deal, and returns how 0 ends.
  Stage after_spoiling(const std::function<void(Buffer&)>& spoil) {
    fleet->tamper = [&](uint32_t sender, uint32_t receiver, Buffer& frames) {
      if (fleet->node(sender).progress().round != kDealRound || frames.empty()) return;
      if (sender == 1 && receiver == 0) spoil(frames);
      dealt[{sender, receiver}] = frames;
    };
    for (size_t step = most_steps(fleet->node(0).plan); step > 0; step--)
      fleet->step(Stage::release);
    fleet->tamper = nullptr;
    const Stage stage = fleet->node(0).stage();
    require(sessions.at(0).collect().size() == (stage == Stage::release ? 1 : 0),
            "the mailbox and the stage disagree");
    return stage;
  }

  void record_a_deal() {
    require(after_spoiling([](Buffer&) {}) == Stage::release, "an honest epoch failed");
    fleet->step();
  }

  World world{1};
  const Plan plan = make_plan(kParams);
  std::unique_ptr<Fleet> fleet = std::make_unique<Fleet>(world, kParams);
  std::map<uint32_t, Session> sessions;
  std::map<uint32_t, Credential> credentials;
  std::vector<Buffer> old_states;
  std::map<std::pair<uint32_t, uint32_t>, Buffer> dealt;
};

TEST_F(KeysAndRestarts, AnEnclaveWithAnotherSealingKeyCannotOpenTheState) {
  World other(2);
  EXPECT_TRUE(Node(other, kParams, 0, old_states[0]).opened == Status::bad_state);
}

TEST_F(KeysAndRestarts, AStateOpensOnlyAsItsOwnServerWithItsOwnParameters) {
  Params other = kParams;
  other.id_in = 2;
  EXPECT_TRUE(Node(world, other, 0, old_states[0]).opened == Status::bad_state);
  EXPECT_TRUE(Node(world, kParams, 1, old_states[0]).opened == Status::bad_state);
}

TEST_F(KeysAndRestarts, TheOperatorFindsNoClientsSecretInTheState) {
  const Buffer& state = old_states[0];
  const crypto::Block& secret = credentials[0].secret;
  EXPECT_TRUE(std::search(state.begin(), state.end(), secret.begin(), secret.end()) == state.end());
}

TEST_F(KeysAndRestarts, TheHostCannotNameItselfAsAPeerOfARestoredServer) {
  Fleet again(world, kParams, old_states);
  store(&again.keys[sizeof(crypto::Key)], world.suite->x25519_public({7}));
  EXPECT_TRUE(again.node(0).enclave.pin(again.keys) == Status::wrong_manifest);
}

TEST_F(KeysAndRestarts, AnImpostorWithoutThePinnedKeyCannotLink) {
  Node genuine(world, kParams, 0, old_states[0]);
  genuine.enclave.pin(fleet->keys);
  genuine.enclave.reset_link(1, true);
  const crypto::Identity impostor{{7}, load<crypto::Key>(&fleet->keys[sizeof(crypto::Key)])};
  const auto first = crypto::Initiator().start(*world.suite, world.prng,
                                               manifest_hash(*world.suite, kParams, fleet->keys),
                                               &impostor, load<crypto::Key>(fleet->keys.data()));
  Buffer frame = frame_of(Kind::peer_handshake, *first);
  frame[offsetof(FrameHeader, server)] = 1;
  EXPECT_TRUE(genuine.feed(1, frame) == Status::bad_handshake);
}

TEST_F(KeysAndRestarts, ServersWithDifferentParametersDoNotLink) {
  Fleet mixed(world, kParams);
  Params other = kParams;
  other.id_in = 2;
  mixed.nodes[0] = std::make_unique<Node>(world, other, 0);
  std::copy_n(mixed.node(0).public_key().begin(), sizeof(crypto::Key), mixed.keys.begin());
  EXPECT_TRUE(mixed.link() == Status::bad_handshake);
}

TEST_F(KeysAndRestarts, AClientWithAnotherManifestCannotConnect) {
  Buffer keys = fleet->keys;
  keys.back() ^= 1U;
  EXPECT_FALSE(Session(fleet->node(0), keys).shaken);
}

TEST_F(KeysAndRestarts, EnrollingAnIdAgainAfterARollbackYieldsNoOnesMail) {
  enrol(2);
  epoch({{2, Bundle(plan)}});
  const uint64_t victims_tag = tag(2);
  EXPECT_TRUE(id_mail_reaches_2(victims_tag));
  const Buffer victims_parcel = fleet->parcels[2];

  restart(old_states);
  enrol(2);
  epoch({{2, Bundle(plan)}});
  EXPECT_FALSE(id_mail_reaches_2(victims_tag));
  EXPECT_FALSE(open_parcel(world, victims_parcel, credentials[2]));
  EXPECT_TRUE(fleet->node(2).seal(Sealable::fold, victims_parcel).empty());
}

TEST_F(KeysAndRestarts, ReplayingAnEpochFromOneStateRepeatsNoNonce) {
  for (size_t replay = 0; replay < 3; replay++) {
    restart(old_states);
    epoch({{0, Bundle(plan)}});
    EXPECT_FALSE(fleet->node(0).seal(Sealable::fold, fleet->parcels[0]).empty());
  }
  world.check_nonces();
}

TEST_F(KeysAndRestarts, ABundleFromBeforeARollbackIsNotIncluded) {
  const Buffer frame = sessions.at(0).seal_bundle(Bundle(plan).plain, 2);
  restart(old_states);
  sessions.at(0).send(frame);
  EXPECT_TRUE(load<Notice>(epoch()[0].data()).included == 0);
}

TEST_F(KeysAndRestarts, AClientRefusesAnEpochThatDoesNotAdvance) {
  swarm::ManualClients clients(kParams, fleet->keys, 2,
                               invitation_for(*world.suite, world.door_key, 2, 1));
  Node& home = fleet->node(2);
  home.enclave.reset_link(home.next_link, true);
  while (!clients.group().joined()) {
    Buffer frame(1024);
    frame.resize(clients.group().drain(frame));
    home.feed(home.next_link, frame);
    clients.group().feed(home.drain(home.next_link));
  }
  fleet->run_to(Stage::release);
  const Buffer mailbox = home.drain(home.next_link);
  clients.group().begin_epoch();
  clients.group().feed(mailbox);
  clients.group().begin_epoch();
  EXPECT_THROW(clients.group().feed(mailbox), swarm::LinkFault);
}

TEST_F(KeysAndRestarts, ServersDoNotStartFromStatesOfDifferentEpochsOrForks) {
  epoch();
  const Buffer of_first_fork = fleet->states[1];
  restart(old_states);
  epoch();
  for (const Buffer& odd : {old_states[1], of_first_fork}) {
    EXPECT_TRUE(Fleet(world, kParams, {fleet->states[0], odd, fleet->states[2]}).start() ==
                Status::states_differ);
  }
}

TEST_F(KeysAndRestarts, ATokenOutlivesARestartButNotARollback) {
  const Token token = grant_from_0_to_1();
  for (size_t restarts = 0; restarts < 70; restarts++) {
    restart(fleet->states);
    EXPECT_TRUE(delivers(token));
  }
  restart(old_states);
  epoch();
  EXPECT_FALSE(delivers(token));
}

// With more tokens than one search takes. tests/core holds the search itself to the obvious one.
TEST(ASpentTokensMac, CoversTheIncarnationOfItsOwnEpoch) {
  constexpr size_t kTokens = 2 * IncarnationIndex::kMostEpochs + 5;
  const auto restarts = std::make_unique<RestartHistory>();
  ServerKeys keys{};
  Memory memory{};
  memory.restarts = restarts.get();
  memory.keys = &keys;
  const Home home(memory);
  const auto index = std::make_unique<IncarnationIndex>();
  World world(1, {});
  const auto token = [](uint64_t epoch) { return Token{epoch | (uint64_t{5} << 48U), 0, {0, 0}}; };

  std::vector<MacBlock> granted;
  for (uint64_t epoch = 1; epoch <= kTokens; epoch++) {
    restarts->history[restarts->incarnations++] = {{world.prng.next(), world.prng.next()}, epoch};
    std::array<MacBlock, kMacBlocks> blocks;
    TokenMacs one(home, platform::chosen_simd(), *index, 1, blocks);
    one.set_granted(0, token(epoch), {0, 0}, {0, 0});
    one.compute(*world.suite);
    granted.push_back(one.mac(0));
  }

  std::vector<MacBlock> blocks(kMacBlocks * kTokens);
  TokenMacs spent(home, platform::chosen_simd(), *index, kTokens, blocks);
  for (size_t i = 0; i < kTokens; i++) spent.set_spent(i, token(i + 1), {0, 0}, {0, 0});
  spent.compute(*world.suite);
  for (size_t i = 0; i < kTokens; i++) {
    ASSERT_TRUE(std::ranges::equal(bytes_of(spent.mac(i)), bytes_of(granted[i]))) << i;
  }
}

// Six enclaves in a ring: each sees a whole fleet, and no two neighbours see the same one.
TEST_F(KeysAndRestarts, CopiesOfAServerCannotShareOneFleet) {
  std::array<Fleet, 2> copies{Fleet(world, kParams, old_states), Fleet(world, kParams, old_states)};
  const auto each_link = [&](const auto& visit) {
    for (size_t i = 0; i < 18; i++) {
      const uint32_t from = i / 3 % 3;
      const uint32_t to = i % 3;
      const size_t side = i / 9;
      if (from != to) visit(copies[side].node(from), copies[side ^ (from + to == 2)].node(to));
    }
  };
  const auto carry = [](Node& from, Node& to) {
    Buffer frames = from.drain(to.index);
    to.feed(from.index, frames);
  };
  const auto work = [&] {
    for (size_t i = 0; i < 6; i++) copies[i / 3].node(i % 3).enclave.work();
    each_link(carry);
  };
  each_link([&](Node& from, Node&) { from.enclave.pin(fleet->keys); });
  each_link([](Node& from, Node& to) { from.enclave.reset_link(to.index, true); });
  each_link(carry);
  each_link(carry);
  work();
  work();
  each_link([](Node& from, Node&) { require(from.stage() == Stage::ingest, "no ring formed"); });
  each_link([](Node& from, Node&) { from.enclave.close_batch(); });
  for (size_t step = 0; step < 16; step++) work();
  EXPECT_TRUE(copies[0].node(1).stage() == Stage::aborted);
  each_link([](Node& from, Node&) {
    require(from.progress().epoch == 2 && from.stage() != Stage::release, "a copy went on");
  });
}

TEST_F(KeysAndRestarts, AMissingFrameHoldsBackEveryMailbox) {
  EXPECT_TRUE(after_spoiling([](Buffer& frames) { frames.clear(); }) != Stage::release);
}

TEST_F(KeysAndRestarts, AnAlteredFrameAbortsTheEpoch) {
  EXPECT_TRUE(after_spoiling([](Buffer& frames) { frames[20] ^= 1U; }) == Stage::aborted);
}

TEST_F(KeysAndRestarts, ARepeatedFrameAbortsTheEpoch) {
  EXPECT_TRUE(after_spoiling([](Buffer& frames) { append(frames, Buffer(frames)); }) ==
              Stage::aborted);
}

TEST_F(KeysAndRestarts, AFrameOfAnEarlierEpochAbortsTheEpoch) {
  record_a_deal();
  EXPECT_TRUE(after_spoiling([&](Buffer& frames) { frames = dealt.at({1, 0}); }) == Stage::aborted);
}

TEST_F(KeysAndRestarts, AFrameOfAnotherIncarnationAbortsTheEpoch) {
  restart(old_states);
  record_a_deal();
  restart(old_states);
  EXPECT_TRUE(after_spoiling([&](Buffer& frames) { frames = dealt.at({1, 0}); }) == Stage::aborted);
}

TEST_F(KeysAndRestarts, AReflectedFrameAbortsTheEpoch) {
  EXPECT_TRUE(after_spoiling([&](Buffer& frames) { frames = dealt.at({0, 1}); }) == Stage::aborted);
}

TEST_F(KeysAndRestarts, AFrameOfAnotherLinkAbortsTheEpoch) {
  EXPECT_TRUE(after_spoiling([&](Buffer& frames) { frames = dealt.at({0, 2}); }) == Stage::aborted);
}

}  // namespace
}  // namespace teems::hostile
