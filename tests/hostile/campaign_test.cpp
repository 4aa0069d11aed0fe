#include "campaign.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "board_model.hpp"
#include "model.hpp"

namespace teems::hostile {
namespace {

uint64_t number_from(const char* variable, uint64_t otherwise) {
  const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  return text == nullptr ? otherwise : std::stoull(text);
}

TEST(HostileFleet, KeepsTheInvariantsForEverySeed) {
  const uint64_t first = number_from("FIRST_SEED", 0);
  const uint64_t seeds = number_from("SEEDS", 300);
  Score score;
  for (uint64_t seed = first; seed < first + seeds; seed++) {
    try {
      run_campaign(seed, {.toy_curve = seed % 100 != 0}, score);
    } catch (const Violation& violation) {
      FAIL() << violation.what() << "; replay with FIRST_SEED=" << seed << " SEEDS=1";
    }
  }
  std::cout << seeds << " seeds: " << score.epochs << " epochs, " << score.sabotaged
            << " spoilt frames, " << score.forks << " restarts, " << score.mailboxes
            << " mailboxes, " << score.token_messages << " token and " << score.id_messages
            << " ID messages, " << score.folds << " folds, " << score.posts << " posts, "
            << score.spoilt_logs << " spoilt logs, " << score.reports << " reports\n";
  if (seeds < 100) return;
  EXPECT_GT(std::min({score.sabotaged, score.forks, score.token_messages, score.folds, score.posts,
                      score.reports}),
            seeds);
  EXPECT_GT(score.spoilt_logs, seeds / 5);
}

std::set<std::string> violations_under(const Rules& rules) {
  std::set<std::string> violations;
  Score score;
  for (uint64_t seed = 0; seed < 60; seed++) {
    try {
      run_campaign(seed, rules, score);
    } catch (const Violation& violation) {
      violations.insert(violation.what());
    }
  }
  return violations;
}

TEST(TheChecker, CatchesAPlatformWhoseEntropyRepeats) {
  EXPECT_TRUE(violations_under({.toy_curve = true, .stuck_entropy = true})
                  .contains("a key was used twice with one nonce"));
}

TEST(TheChecker, CatchesACipherThatAcceptsForgeries) {
  const auto violations = violations_under({.toy_curve = true, .clear_cipher = true});
  EXPECT_TRUE(violations.contains("the notice is wrong about the bundle"));
  EXPECT_TRUE(violations.contains("repeated or altered parcels were folded"));
}

TEST(TheChecker, DoesNotWaitForAServerThatRefusedItsState) {
  World world(1);
  Fleet fleet(world, {.clients = 1, .servers = 1, .backlog = 1}, {Buffer(8)});
  ASSERT_EQ(fleet.node(0).stage(), Stage::unopened);
  EXPECT_EQ(fleet.step(), Status::out_of_order);
}

TEST(TheChecker, CatchesMailThatIsAlteredLostRepeatedOrMisdelivered) {
  World world(1);
  Fleet fleet(world, {.clients = 3, .servers = 1, .msg_size = 64, .token_in = 0, .id_in = 2});
  ASSERT_EQ(fleet.start(), Status::ok);
  Session session = enrol_everyone(fleet)[0];
  const Plan& plan = session.node->plan;
  std::map<uint32_t, Credential> present;
  std::map<uint32_t, Buffer> bundles;
  for (uint32_t id = 0; id < 3; id++) {
    present[id] = session.credentials[id];
    bundles[id] = Bundle(plan).write(1, 0, present[0].tag.raw(), bytes_of(id), 4).plain;
    session.send(session.seal_bundle(bundles[id], 1, id));
  }
  ASSERT_EQ(fleet.run_to(Stage::release), Status::ok);
  const Mailbox genuine = session.collect().at(0);
  EpochModel model(plan, {}, present, bundles);
  model.check(genuine);

  std::vector<Mailbox> wrong(6, genuine);
  const auto first_message = [&](size_t i) { return &wrong[i].plain[sizeof(Notice)]; };
  first_message(0)[63] ^= 1U;
  first_message(1)[0] = first_message(1)[0] % 3 + 1;
  std::fill_n(first_message(2), 64, 0);
  std::copy_n(first_message(3), 64, first_message(3) + 64);
  wrong[4].client = 1;
  wrong[5].epoch = 2;
  for (const Mailbox& mailbox : wrong) EXPECT_THROW(model.check(mailbox), Violation);
}

TEST(TheChecker, CatchesPostsThatAreAlteredLostRepeatedOrReordered) {
  World world(1);
  const Params params{.clients = 1,
                      .servers = 1,
                      .msg_size = 64,
                      .post_out = 2,
                      .post_in = 2,
                      .post_keep = 2,
                      .follows = 1};
  Fleet fleet(world, params);
  ASSERT_EQ(fleet.start(), Status::ok);
  Session session(fleet.node(0), fleet.keys);
  store(session.table.data(), FollowEntry{0, 0, {writing_half(*world.suite, {1}), {2}}});
  ASSERT_EQ(session.enrol(0), Answer::accepted);
  const LabelKey key{{1}, reading_half(*world.suite, {2})};
  const Buffer bundle =
      Bundle(session.node->plan).post(0, {1, 0, key, {5, 0}}).post(1, {2, 0, key, {6, 0}}).plain;
  session.send(session.seal_bundle(bundle, 1));
  ASSERT_EQ(fleet.run_to(Stage::release), Status::ok);
  const Mailbox genuine = session.collect().at(0);
  KeptPosts kept;
  const std::map<uint32_t, Buffer> bundles{{0, bundle}};
  const BoardModel model(world, params, kept, 1, bundles);
  const auto check = [&](const Mailbox& mailbox) {
    Reader reader{{read_follow(*world.suite, params, session.table.data())}, 1};
    return model.check(reader, mailbox);
  };
  EXPECT_EQ(check(genuine), 2);

  std::vector<Mailbox> wrong(4, genuine);
  const BoardLayout layout = board_of(params);
  const auto post = [&](size_t i, size_t slot) { return &wrong[i].plain[layout.delivered(slot)]; };
  const size_t size = layout.delivered(1) - layout.delivered(0);
  post(0, 0)[size - 1] ^= 1U;
  std::fill_n(post(1, 1), size, 0);
  std::copy_n(post(2, 0), size, post(2, 1));
  std::swap_ranges(post(3, 0), post(3, 1), post(3, 1));
  for (const Mailbox& mailbox : wrong) EXPECT_THROW(check(mailbox), Violation);
}

}  // namespace
}  // namespace teems::hostile

#ifdef __GLIBC__

namespace {
size_t allocations = 0;
}

// Both `new` and the crypto libraries end here.
extern "C" void* __libc_malloc(size_t bytes);
extern "C" [[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
  allocations++;
  return __libc_malloc(size);
}

namespace teems::hostile {
namespace {

// Uses no memory but `room`, so that every allocation is the enclave's.
void run_epoch_in(Bytes room, Fleet& fleet, std::vector<Session>& sessions,
                  const std::vector<Buffer>& uploads) {
  size_t size = 0;
  for (Session& session : sessions) {
    session.node->enclave.feed(session.link, uploads[session.node->index], size);
    session.node->enclave.close_batch();
  }
  while (fleet.node(0).stage() != Stage::ingest) {
    for (Session& session : sessions) {
      Enclave& enclave = session.node->enclave;
      require(enclave.work() == Status::ok, "an honest epoch failed");
      uint32_t cursor = 0;
      if (enclave.seal(Sealable::state, cursor, {}, room, size) == Status::ok) {
        require(enclave.seal(Sealable::posts, cursor, {}, room, size) == Status::ok && size > 0,
                "no posts were logged");
        cursor = 0;
        enclave.seal(Sealable::parcels, cursor, {}, room, size);
        require(enclave.seal(Sealable::fold, cursor, room.first(session.node->plan.parcel_bytes),
                             room, size) == Status::ok,
                "an honest fold failed");
      }
      enclave.drain(session.link, room, size);
    }
    for (const auto& from : fleet.nodes) {
      for (const auto& to : fleet.nodes) {
        from->enclave.drain(to->index, room, size);
        to->enclave.feed(from->index, room.first(size), size);
      }
    }
  }
}

TEST(AnEpoch, AllocatesNothing) {
  for (const Engine& engine : engines()) {
    World world(1, {.record_nonces = false});
    const size_t at_start = allocations;
    Fleet fleet(world, with_tally({.clients = 300,
                                   .servers = 3,
                                   .engine = engine.number,
                                   .backlog = 2,
                                   .post_out = 1,
                                   .post_in = 2,
                                   .post_keep = 2,
                                   .follows = 2,
                                   .filter_depth = 2},
                                  1, 9, 4));
    ASSERT_EQ(fleet.start(), Status::ok);
    ASSERT_GT(allocations, at_start) << "allocations are not being counted";
    std::vector<Session> sessions = enrol_everyone(fleet);
    std::vector<Buffer> uploads(sessions.size());
    for (uint32_t id = 0; id < 300; id++) {
      const Bundle bundle = Bundle(fleet.node(0).plan).grant(0, 0, 0, 0, 9).write(1, 0, 0, {}, 0);
      append(uploads[id % 3], sessions[id % 3].seal_bundle(bundle.plain, 1, id / 3));
    }
    Buffer room(size_t{1} << 20U);
    const size_t before = allocations;
    run_epoch_in(room, fleet, sessions, uploads);
    EXPECT_EQ(allocations - before, 0);
    EXPECT_EQ(fleet.node(0).progress().epoch, 2);
  }
}

}  // namespace
}  // namespace teems::hostile

#endif
