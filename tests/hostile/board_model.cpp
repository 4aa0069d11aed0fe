#include "board_model.hpp"

namespace teems::hostile {
namespace {

bool passes(const ModelFollow& follow, const Buffer& attributes) {
  for (size_t i = 0; 2 * i < follow.ranges.size(); i++) {
    const auto value = load<uint32_t>(&attributes[i * sizeof(uint32_t)]);
    if (value < follow.ranges[2 * i] || value > follow.ranges[2 * i + 1]) return false;
  }
  return true;
}

bool is_filtered(const ModelFollow& follow) {
  return !passes(follow, Buffer(sizeof(Attributes))) ||
         !passes(follow, Buffer(sizeof(Attributes), 0xFF));
}

bool is_blank(const uint8_t* from, const uint8_t* to) {
  return std::all_of(from, to, [](uint8_t byte) { return byte == 0; });
}

}  // namespace

ModelFollow read_follow(crypto::Suite& suite, const Params& params, const uint8_t* entry) {
  const auto given = load<FollowEntry>(entry);
  std::vector<uint32_t> ranges;
  for (size_t at = sizeof given; at < BoardLayout(params).follow_bytes(); at += sizeof(uint32_t)) {
    ranges.push_back(load<uint32_t>(entry + at));
  }
  const uint64_t cursor = given.cursor.raw();
  return {{given.key.writing, reading_half(suite, given.key.reading)},
          cursor,
          ranges,
          (cursor >> BoardLayout(params).draw_bits()) + 1,
          {}};
}

BoardModel::BoardModel(World& world, const Params& params, KeptPosts& kept, uint64_t epoch,
                       const std::map<uint32_t, Buffer>& bundles)
    : suite_(*world.suite),
      params_(params),
      layout_(board_of(params)),
      kept_(kept),
      epoch_(epoch),
      bundles_(bundles) {
  for (const auto& [id, bundle] : bundles) {
    for (size_t slot = 0; slot < params.post_out; slot++) {
      const uint8_t* post = &bundle[layout_.posted(slot)];
      const auto [cell, length, lifetime] = load<std::array<uint32_t, 3>>(post);
      if (cell == 0 || cell > params.post_keep || length > layout_.body_bytes()) continue;
      const LabelKey key = load<PostHeader>(post).key;
      kept[{id, cell}] = {{writing_half(suite_, key.writing), key.reading},
                          epoch,
                          lifetime,
                          length,
                          {post + offsetof(PostHeader, attributes),
                           post + sizeof(PostHeader) + layout_.body_bytes()}};
    }
  }
}

std::vector<Cell> BoardModel::waiting_for(const ModelFollow& follow) const {
  std::vector<Cell> waiting;
  for (const auto& [cell, post] : kept_) {
    const bool is_live = post.lifetime == 0 || epoch_ < post.epoch + post.lifetime;
    if (is_live && post.label == follow.label && post.epoch >= follow.first_epoch &&
        passes(follow, post.content) && !follow.delivered.contains({post.epoch, cell})) {
      waiting.push_back(cell);
    }
  }
  return waiting;
}

size_t BoardModel::check(Reader& reader, const Mailbox& mailbox) const {
  const auto at = [&](size_t slot) { return mailbox.plain.data() + layout_.delivered(slot); };
  if (reader.sent_in != epoch_) {
    require(is_blank(&mailbox.plain[layout_.notice()], at(params_.post_in)),
            "a session was served although no bundle of its own was included");
    return 0;
  }
  const uint8_t* change = &bundles_.at(mailbox.client)[layout_.change()];
  const uint64_t place = load<uint64_t>(change) - 1;
  if (place < params_.follows) reader.follows[place] = read_follow(suite_, params_, change);

  // How far a filter gets in an epoch depends on the draws.
  size_t least = 0;
  for (const ModelFollow& follow : reader.follows) {
    least += is_filtered(follow) ? 0 : waiting_for(follow).size();
  }
  size_t count = 0;
  for (; count < params_.post_in && !is_blank(at(count), at(count + 1)); count++) {
    check_post(reader, at(count));
  }
  require(is_blank(at(count), at(params_.post_in)), "a download has a gap");
  require(count >= std::min<size_t>(least, params_.post_in), "a waiting post was not delivered");
  return count;
}

void BoardModel::check_post(Reader& reader, const uint8_t* post) const {
  const auto [place, length] = load<std::array<uint32_t, 2>>(post);
  require(place - 1 < params_.follows, "a post is for no follow");
  ModelFollow& follow = reader.follows[place - 1];
  const uint64_t stamp = load<DeliveryHeader>(post).stamp.raw();
  require(stamp > follow.cursor, "a post is repeated or out of order");
  follow.cursor = stamp;
  const KeptPost arrived{follow.label,
                         stamp >> layout_.draw_bits(),
                         0,
                         length,
                         {post + offsetof(DeliveryHeader, attributes),
                          post + sizeof(DeliveryHeader) + layout_.body_bytes()}};
  const std::vector<Cell> waiting = waiting_for(follow);
  const auto found = std::find_if(waiting.begin(), waiting.end(), [&](const Cell& cell) {
    const KeptPost& kept = kept_.at(cell);
    return kept.epoch == arrived.epoch && kept.length == arrived.length &&
           kept.content == arrived.content;
  });
  require(found != waiting.end(), "a post is altered, gone, filtered out or under another label");
  follow.delivered.emplace(arrived.epoch, *found);
}

}  // namespace teems::hostile
