#include "swarm/board_script.hpp"

#include <algorithm>

namespace teems::swarm {
namespace {

size_t slots_of(const Params& params) { return std::min(params.post_out, params.post_keep); }
size_t lifetime_of(const Params& params) { return params.post_keep / slots_of(params); }

}  // namespace

uint64_t TopicPosts::end_of_epoch(uint64_t epoch) const {
  return first + (std::upper_bound(epochs.begin(), epochs.end(), epoch) - epochs.begin());
}

size_t BoardScript::bytes(const Params& params, const Workload& workload) {
  // At most, a post has its topic's list to itself: the least that malloc gives.
  const size_t post_bytes = sizeof(ScriptedPost) + 32;
  const size_t epochs = std::min<size_t>(workload.epochs, lifetime_of(params) + 1);
  return params.clients *
         (params.follows * sizeof(TopicPosts) + epochs * slots_of(params) * post_bytes);
}

BoardScript::BoardScript(Script& script)
    : script(script),
      slots(slots_of(script.plan.params)),
      lifetime(lifetime_of(script.plan.params)),
      queues_(&script),
      topics_(script.traffic.topics()) {}

void BoardScript::advance() {
  if (history_.size() > lifetime) {
    for (const ScriptedPost& old : history_.front()) {
      if (old.topic == kNoTopic) continue;
      TopicPosts& topic = topics_[old.topic];
      const uint64_t end = topic.end_of_epoch(last_expired_epoch() - 1);
      topic.epochs.erase(topic.epochs.begin(),
                         topic.epochs.begin() + static_cast<ptrdiff_t>(end - topic.first));
      topic.first = end;
    }
    history_.pop_front();
  }
  std::vector<ScriptedPost>& posts = history_.emplace_back(script.plan.params.clients * slots);
  for (size_t i = 0; i < posts.size(); i++) {
    const auto writer = static_cast<uint32_t>(i / slots);
    const uint64_t topic = script.traffic.posted_topic(writer, script.epoch * slots + i % slots);
    const auto written = topic == kNoTopic ? std::nullopt : queues_->take_message(writer);
    if (!written) continue;
    posts[i] = {topic, *written};
    topics_[topic].epochs.push_back(static_cast<uint32_t>(script.epoch));
  }
}

uint64_t BoardScript::last_expired_epoch() const {
  return script.epoch - std::min(script.epoch, lifetime);
}

const ScriptedPost* BoardScript::post(uint64_t epoch, Port writer) const {
  if (epoch <= last_expired_epoch() || epoch > script.epoch ||
      writer.client >= script.plan.params.clients || writer.slot >= slots) {
    return nullptr;
  }
  const auto& posts = history_[history_.size() - 1 - (script.epoch - epoch)];
  const ScriptedPost& found = posts[writer.client * slots + writer.slot];
  return found.topic == kNoTopic ? nullptr : &found;
}

}  // namespace teems::swarm
