// The experiments' check of the board must be able to fail.
#include "swarm/board_clients.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "enclave/mail_layout.hpp"
#include "platform/cpu.hpp"

namespace teems::swarm {
namespace {

using Post = std::vector<uint8_t>;
using Posts = std::vector<Post>;

// Eight clients post twice an epoch. The test delivers to client 0 by hand.
class Scene {
 public:
  Scene(const char* traffic, uint32_t post_in, uint32_t follows, uint32_t filter_depth = 0)
      : params_{1, 8, 1, 1, 64, 0, 0, 0, 0, 1, 0, 0, 2, post_in, 8, follows, filter_depth},
        script_(params_, {.traffic = traffic, .epochs = 99}) {}

  // The epoch's posts as a mailbox would have them, stamped in the order of their upload.
  Posts next_epoch() {
    script_.advance(0);
    board_.advance();
    clients_.begin_epoch();
    Posts posts;
    for (uint32_t i = 0; i < 16; i++) {
      std::vector<uint8_t> bundle(script_.plan.bundle_bytes);
      clients_.write_bundle(i / 2, bundle);
      const uint8_t* sent = &bundle[layout_.posted(i % 2)];
      const auto head = load<PostHeader>(sent);
      Post& post = posts.emplace_back(sizeof(DeliveryHeader));
      store(post.data(), DeliveryHeader{((head.cell_and_length >> 32U) << 32U) | 1,
                                        script_.epoch * 16 + i, head.attributes});
      post.insert(post.end(), sent + sizeof head, sent + sizeof head + layout_.body_bytes());
    }
    return posts;
  }

  // Of the last epoch's posts, those for the pair at this place of client 0's table.
  [[nodiscard]] Posts for_place(const Posts& posts, uint8_t place) const {
    Posts found;
    for (uint32_t i = 0; i < 16; i++) {
      if (board_.post(script_.epoch, {i / 2, i % 2})->topic != place) continue;
      found.emplace_back(posts[i])[0] = place + 1;
    }
    return found;
  }

  uint64_t faults_in(const Posts& posts) {
    std::vector<uint8_t> mailbox(script_.plan.mailbox_bytes);
    mailbox[0] = 1;
    for (size_t slot = 0; slot < posts.size(); slot++) {
      std::copy(posts[slot].begin(), posts[slot].end(), &mailbox[layout_.delivered(slot)]);
    }
    clients_.counter().reset();
    clients_.read_mailbox(0, mailbox);
    return clients_.counter().counts.missing + clients_.counter().counts.wrong;
  }

  bool filter_passes(const Post& post) {
    std::vector<uint8_t> entry(layout_.follow_bytes());
    clients_.write_follow(0, 0, entry);
    const auto range = load<std::array<uint32_t, 2>>(&entry[sizeof(FollowEntry)]);
    const auto value = load<uint32_t>(&post[offsetof(DeliveryHeader, attributes)]);
    return range[0] <= value && value <= range[1];
  }

 private:
  Params params_;
  Script script_;
  BoardScript board_{script_};
  BoardLayout layout_{params_, kFirstFields};
  std::unique_ptr<crypto::Suite> suite_ =
      crypto::make_suite(crypto::Provider::openssl, platform::cpu_features());
  BoardClients clients_{board_, 0, *suite_};
};

uint64_t faults_after(const std::function<void(Posts&)>& change) {
  Scene scene("hotspot", 16, 1);
  Posts posts = scene.next_epoch();
  change(posts);
  return scene.faults_in(posts);
}

TEST(BoardCheck, PassesOnlyEveryPostOnceInOrder) {
  EXPECT_EQ(faults_after([](Posts&) {}), 0U);
  EXPECT_GT(faults_after([](Posts& posts) { posts.pop_back(); }), 0U);
  EXPECT_GT(faults_after([](Posts& posts) { std::swap(posts[3], posts[4]); }), 0U);
  EXPECT_GT(faults_after([](Posts& posts) { posts[4] = posts[3]; }), 0U);
  EXPECT_GT(faults_after([](Posts& posts) {
              posts[4] = posts[3];
              posts[4][offsetof(DeliveryHeader, stamp)]++;
            }),
            0U);
}

TEST(BoardCheck, NoticesAnyAlteredByte) {
  for (size_t at = 0; at < sizeof(DeliveryHeader) + 48; at++) {
    EXPECT_GT(faults_after([at](Posts& posts) { posts[5][at] ^= 1U; }), 0U) << at;
  }
}

TEST(BoardCheck, NoticesASkippedOrExpiredPost) {
  for (const size_t epochs : {2, 5}) {
    for (const bool right : {true, false}) {
      Scene scene("hotspot", 1, 1);
      std::vector<Posts> posted;
      while (posted.size() < epochs) posted.push_back(scene.next_epoch());
      // A post lives for four epochs.
      const size_t oldest = epochs == 5 ? 1 : 0;
      EXPECT_EQ(scene.faults_in({posted[right ? oldest : 1 - oldest][0]}) == 0, right);
    }
  }
}

TEST(BoardCheck, NoticesAnotherLabelsPost) {
  size_t accepted = 0;
  for (size_t i = 0; i < 16; i++) {
    Scene scene("uniform", 1, 2);
    const Posts posts = scene.next_epoch();
    const bool passed = scene.faults_in({posts[i]}) == 0;
    EXPECT_EQ(passed, posts[i] == scene.for_place(posts, 0).at(0));
    accepted += passed ? 1 : 0;
  }
  EXPECT_EQ(accepted, 1U);
}

TEST(BoardCheck, NoticesAFollowThatGetsNoTurn) {
  Scene scene("uniform", 1, 2);
  EXPECT_EQ(scene.faults_in(scene.for_place(scene.next_epoch(), 0)), 0U);
  EXPECT_EQ(scene.faults_in(scene.for_place(scene.next_epoch(), 0)), 1U);
}

TEST(BoardCheck, HoldsAFollowToItsFilter) {
  size_t matching = 0;
  for (size_t epochs = 1; epochs <= 12; epochs++) {
    for (const bool delivers : {true, false}) {
      Scene scene("hotspot", 16, 1, 16);
      std::vector<Posts> posted;
      while (posted.size() < epochs + 3) posted.push_back(scene.next_epoch());
      const Posts& oldest = posted[epochs - 1];
      const bool due = scene.filter_passes(oldest[0]);
      EXPECT_EQ(scene.faults_in(delivers ? oldest : Posts{}) == 0, delivers == due);
      matching += due && delivers ? 1 : 0;
    }
  }
  EXPECT_TRUE(matching > 0 && matching < 12);
}

}  // namespace
}  // namespace teems::swarm
