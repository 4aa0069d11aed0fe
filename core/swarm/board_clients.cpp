#include "swarm/board_clients.hpp"

#include <algorithm>
#include <atomic>

#include "enclave/mail_layout.hpp"

namespace teems::swarm {
namespace {

constexpr uint64_t kFilterWidth = uint64_t{1} << 31U;  // Half of all values.

using PlainAttributes = std::array<uint32_t, 4>;

uint32_t first_attribute(uint64_t topic, uint64_t epoch) {
  return static_cast<uint32_t>(mix(mix(topic) + epoch));
}

PlainAttributes attributes_of(uint64_t topic, uint64_t epoch, Port writer) {
  return {first_attribute(topic, epoch), writer.client, writer.slot,
          static_cast<uint32_t>(mix(epoch * kGolden + writer.client))};
}

LabelKey secrets_of(uint64_t topic) {
  const std::array<uint64_t, 4> words{topic, 1, topic, 2};
  return load<LabelKey>(bytes_of(words).data());
}

bool is_zero(ConstBytes bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](uint8_t byte) { return byte == 0; });
}

}  // namespace

BoardClients::BoardClients(const BoardScript& board, uint32_t home, crypto::Suite& suite)
    : board_(&board),
      params_(&board.script.plan.params),
      layout_(*params_, kFirstFields),
      home_(home),
      suite_(&suite),
      follows_(clients_on(*params_, home) * params_->follows),
      turns_(clients_on(*params_, home)),
      windows_(params_->follows),
      expected_(layout_.body_bytes()) {
  for (size_t i = 0; i < follows_.size(); i++) {
    const Port reader{id_of(i / params_->follows), static_cast<uint32_t>(i % params_->follows)};
    follows_[i].topic = board.script.traffic.followed_topic(reader);
    follows_[i].least = mix(reader.client * kGolden + reader.slot) % kFilterWidth;
  }
}

uint32_t BoardClients::id_of(size_t offset) const {
  return static_cast<uint32_t>(offset * params_->servers + home_);
}

std::span<BoardClients::Follow> BoardClients::follows_of(size_t offset) {
  return std::span(follows_).subspan(offset * params_->follows, params_->follows);
}

bool BoardClients::matches(const Follow& follow, uint64_t epoch) const {
  return params_->filter_depth == 0 ||
         first_attribute(follow.topic, epoch) - follow.least < kFilterWidth;
}

uint64_t BoardClients::count_matches(const Follow& follow, uint64_t end) const {
  const TopicPosts& posts = board_->posts_of(follow.topic);
  uint64_t count = 0;
  for (uint64_t at = follow.position, next = 0; at < end; at = next) {
    next = std::min(end, posts.end_of_epoch(posts.epoch_at(at)));
    if (matches(follow, posts.epoch_at(at))) count += next - at;
  }
  return count;
}

void BoardClients::begin_epoch() {
  for (Follow& follow : follows_) {
    if (follow.topic == kNoTopic) continue;
    const uint64_t live = board_->posts_of(follow.topic).end_of_epoch(board_->last_expired_epoch());
    counter_.counts.dropped += count_matches(follow, live);
    follow.position = std::max(follow.position, live);
    follow.cursor_position = std::max(follow.cursor_position, live);
  }
}

uint64_t BoardClients::waiting() const {
  uint64_t sum = 0;
  for (const Follow& follow : follows_) {
    if (follow.topic == kNoTopic) continue;
    sum += count_matches(follow, board_->posts_of(follow.topic).end());
  }
  return sum;
}

void BoardClients::write_follow(size_t offset, size_t place, Bytes entry) {
  Follow& follow = follows_of(offset)[place];
  FollowEntry written{uint64_t{turns_[offset] == place ? 1U : 0U}, follow.cursor, {}};
  if (follow.topic != kNoTopic) {
    written.key = secrets_of(follow.topic);
    written.key.writing = writing_half(*suite_, written.key.writing);
  }
  store(entry.data(), written);
  follow.position = follow.cursor_position;
  if (params_->filter_depth == 0) return;
  constexpr uint64_t kAny = kLow32 << 32U;
  const uint64_t range = follow.least | ((follow.least + kFilterWidth - 1) << 32U);
  store(&entry[sizeof written], Ranges{range, kAny, kAny, kAny});
}

void BoardClients::write_bundle(size_t offset, Bytes bundle) {
  const uint64_t epoch = board_->script.epoch;
  for (Port writer{id_of(offset), 0}; writer.slot < board_->slots; writer.slot++) {
    const ScriptedPost* post = board_->post(epoch, writer);
    if (post == nullptr) continue;
    uint8_t* head = &bundle[layout_.posted(writer.slot)];
    const uint64_t length = board_->script.traffic.write_body(
        epoch, writer, {head + sizeof(PostHeader), layout_.body_bytes()});
    LabelKey key = secrets_of(post->topic);
    key.reading = reading_half(*suite_, key.reading);
    store(head,
          PostHeader{
              (board_->cell(writer.slot) + 1) | (length << 32U), board_->lifetime, key, {0, 0}});
    store(head + offsetof(PostHeader, attributes), attributes_of(post->topic, epoch, writer));
    counter_.counts.sent++;
  }
}

BoardClients::Window BoardClients::window_of(const Follow& follow) const {
  if (follow.topic == kNoTopic) return {};
  const uint64_t depth = params_->filter_depth > 0 ? params_->filter_depth : params_->post_in;
  const uint64_t end = std::min(board_->posts_of(follow.topic).end(), follow.position + depth);
  return {end, count_matches(follow, end), 0};
}

// True if it is intact, and the next that its follow is due.
bool BoardClients::take_post(std::span<Follow> follows, const uint8_t* delivery) {
  const auto head = load<DeliveryHeader>(delivery);
  const uint64_t place = (head.follow_and_length.raw() & kLow32) - 1;
  if (place >= follows.size() || windows_[place].served == windows_[place].due) return false;
  Follow& follow = follows[place];
  const TopicPosts& posts = board_->posts_of(follow.topic);
  uint64_t position = follow.position;
  while (!matches(follow, posts.epoch_at(position))) position++;

  const uint64_t epoch = posts.epoch_at(position);
  const uint64_t stamp = head.stamp.raw();
  const auto attributes = load<PlainAttributes>(bytes_of(head.attributes).data());
  const Port writer{attributes[1], attributes[2]};
  const ScriptedPost* post = board_->post(epoch, writer);
  if (post == nullptr || post->topic != follow.topic || stamp <= follow.cursor ||
      stamp >> layout_.draw_bits() != epoch ||
      attributes != attributes_of(post->topic, epoch, writer)) {
    return false;
  }
  const size_t length = board_->script.traffic.write_body(epoch, writer, expected_);
  if (head.follow_and_length.raw() >> 32U != length ||
      !std::equal(expected_.begin(), expected_.end(), delivery + sizeof head)) {
    return false;
  }
  // A post has one stamp, and a follow's stamps rise, so none comes twice.
  uint64_t seen = 0;
  if (!std::atomic_ref(post->stamp).compare_exchange_strong(seen, stamp) && seen != stamp) {
    return false;
  }
  follow.cursor = stamp;
  follow.cursor_position = follow.position = position + 1;
  windows_[place].served++;
  counter_.count_delivery(post->written_seconds);
  return true;
}

void BoardClients::end_turns(std::span<Follow> follows) {
  const size_t most_epochs = divide_up(params_->follows, params_->post_in);
  for (size_t place = 0; place < follows.size(); place++) {
    Follow& follow = follows[place];
    const Window& window = windows_[place];
    if (window.served == window.due) follow.position = window.end;
    follow.epochs_unserved = window.due > 0 && window.served == 0 ? follow.epochs_unserved + 1 : 0;
    if (follow.epochs_unserved >= most_epochs) counter_.counts.missing++;
  }
}

bool BoardClients::take_notice(size_t offset, const BoardNotice& notice) {
  const uint64_t turn = notice.turn_and_follow.raw() & kLow32;
  const uint64_t passed = notice.turn_and_follow.raw() >> 32U;
  const uint64_t cursor = notice.cursor.raw();
  if (turn >= params_->follows || passed > params_->follows) return false;
  turns_[offset] = static_cast<uint32_t>(turn);
  if (passed == 0) return cursor == 0;
  Follow& follow = follows_of(offset)[passed - 1];
  if (params_->filter_depth == 0 || cursor < follow.cursor ||
      cursor >> layout_.draw_bits() > board_->script.epoch) {
    return false;
  }
  follow.cursor = cursor;
  follow.cursor_position = follow.position;
  return true;
}

void BoardClients::read_mailbox(size_t offset, ConstBytes mailbox) {
  const std::span<Follow> follows = follows_of(offset);
  uint64_t due = 0;
  for (size_t place = 0; place < follows.size(); place++) {
    windows_[place] = window_of(follows[place]);
    due += windows_[place].due;
  }
  due = std::min<uint64_t>(due, params_->post_in);
  for (size_t slot = 0; slot < params_->post_in; slot++) {
    const ConstBytes delivery =
        mailbox.subspan(layout_.delivered(slot), sizeof(DeliveryHeader) + layout_.body_bytes());
    if (is_zero(delivery)) continue;
    if (take_post(follows, delivery.data())) {
      due--;
    } else {
      counter_.counts.wrong++;
    }
  }
  counter_.counts.missing += due;
  end_turns(follows);
  if (load<Notice>(mailbox.data()).included != 1 ||
      !take_notice(offset, load<BoardNotice>(&mailbox[layout_.notice()]))) {
    counter_.counts.wrong++;
  }
}

}  // namespace teems::swarm
