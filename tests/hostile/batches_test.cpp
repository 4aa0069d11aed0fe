// A call on many links must end as the calls on one link would, taken in turn.
#include <gtest/gtest.h>

#include <set>

#include "fleet.hpp"

namespace teems::hostile {
namespace {

constexpr Params kCrowd{.clients = 600, .servers = 1, .threads = 2, .msg_size = 64};
constexpr Rules kToyCurve{.toy_curve = true};

// Makes the calls that a batch stands for.
void one_by_one(Batch& batch, Node& node, bool feeding) {
  for (Slice& slice : batch.slices) {
    const Bytes bytes = Bytes(batch.buffer).subspan(slice.offset, slice.size);
    slice.status = feeding ? node.enclave.feed(slice.link, bytes, slice.moved)
                           : node.enclave.drain(slice.link, bytes, slice.moved);
  }
}

// Serves true, repeated, cut and altered frames, and returns all that the host saw.
Buffer serve(uint64_t seed, bool batched) {
  World world(seed, kToyCurve);
  Prng prng(seed);
  Fleet fleet(world, kCrowd);
  require(fleet.start() == Status::ok, "an honest start failed");
  Node& node = fleet.node(0);
  Batch inputs;
  Batch rooms;
  const auto add = [&](uint32_t link, Buffer frames) {
    if (prng.one_in(20)) prng.pick(frames) ^= 1U;
    if (prng.one_in(20)) append(frames, Buffer(frames));
    if (prng.one_in(20)) frames.pop_back();
    do {
      inputs.add(link, frames);
      rooms.add(link, Buffer(prng.one_in(10) ? 40 : 1000));
    } while (prng.one_in(10));
  };
  for (uint32_t id = 0; id < kCrowd.clients; id++) {
    Session session(node, fleet.keys);
    require(session.enrol(id) == Answer::accepted, "an honest enrolment failed");
    Bundle bundle(node.plan);
    bundle.write(kCrowd.token_out, id, session.credentials[0].tag.raw(), bytes_of(id), 4);
    add(session.link, session.seal_bundle(bundle.plain, 1));
    if (!prng.one_in(3)) continue;
    node.enclave.reset_link(node.next_link, true);
    add(node.next_link++, opening_for(node, fleet.keys));
  }

  if (batched) require(inputs.feed(node) == Status::ok, "a batch failed as a whole");
  if (!batched) one_by_one(inputs, node, true);
  EXPECT_GT(node.progress().bundles, kSlicesAtOnce);
  require(fleet.run_to(Stage::release) == Status::ok, "an honest epoch failed");
  if (batched) require(rooms.drain(node) == Status::ok, "a batch failed as a whole");
  if (!batched) one_by_one(rooms, node, false);
  world.check_nonces();

  Buffer seen = rooms.buffer;
  append(seen, array_bytes(std::span(inputs.slices)));
  append(seen, array_bytes(std::span(rooms.slices)));
  return seen;
}

TEST(ManyLinks, EndAsIfEachHadItsOwnCall) {
  for (const uint64_t seed : {1, 2, 3}) EXPECT_TRUE(serve(seed, true) == serve(seed, false));
}

class OneServer : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(fleet.start(), Status::ok); }

  World world{1, kToyCurve};
  Fleet fleet{world, kCrowd};
  Node& node = fleet.node(0);
};

TEST_F(OneServer, ASliceOutOfRangeFailsAlone) {
  Session session(node, fleet.keys);
  ASSERT_TRUE(session.enrol(0) == Answer::accepted);
  Batch batch;
  batch.add(session.link, session.seal_bundle(Bundle(node.plan).plain, 1));
  const Slice good = batch.slices[0];
  const auto past_links = static_cast<uint32_t>(kCrowd.servers + node.plan.client_links);
  batch.slices = {
      {1, good.size, good.link, Status::ok, 9},    {~uint64_t{0}, 2, good.link, Status::ok, 9},
      {2, ~uint64_t{0}, good.link, Status::ok, 9}, {0, good.size, 0, Status::ok, 9},
      {0, good.size, past_links, Status::ok, 9},   good};
  for (const auto call : {&Batch::feed, &Batch::drain}) {
    ASSERT_EQ((batch.*call)(node), Status::ok);
    for (size_t i = 0; i < 5; i++) {
      EXPECT_TRUE(batch.slices[i].status == Status::bad_argument && batch.slices[i].moved == 0);
    }
    EXPECT_EQ(batch.slices[5].status, Status::ok);
  }
  EXPECT_EQ(node.progress().bundles, 1U);
  EXPECT_EQ(node.enclave.feed_many(Bytes(batch.buffer).first(33), {}), Status::bad_argument);
}

TEST_F(OneServer, OpenEnrolmentGivesTheLowestFreeId) {
  std::set<uint32_t> free;
  for (uint32_t id = 0; id < kCrowd.clients; id++) free.insert(id);
  std::vector<uint32_t> spare_links;
  std::vector<Session> enrolled;
  size_t refusals = 0;
  for (size_t move = 0; move < 2000; move++) {
    if (!enrolled.empty() && world.prng.one_in(4)) {
      std::swap(world.prng.pick(enrolled), enrolled.back());
      node.enclave.reset_link(enrolled.back().link, false);  // Before its first bundle.
      free.insert(enrolled.back().reply.first);
      spare_links.push_back(enrolled.back().link);
      enrolled.pop_back();
      continue;
    }
    if (spare_links.empty()) spare_links.push_back(kCrowd.servers + enrolled.size());
    node.next_link = spare_links.back();
    Session session(node, fleet.keys);
    if (free.empty()) {
      ASSERT_TRUE(session.enrol(kAnyId) == Answer::taken);
      refusals++;
      continue;
    }
    const bool invited = world.prng.one_in(5);
    ASSERT_TRUE(session.enrol(invited ? *free.rbegin() : kAnyId) == Answer::accepted);
    ASSERT_EQ(session.reply.first, invited ? *free.rbegin() : *free.begin());
    free.erase(session.reply.first);
    spare_links.pop_back();
    enrolled.push_back(session);
  }
  EXPECT_GT(refusals, 0U);
}

}  // namespace
}  // namespace teems::hostile
