#include "swarm/traffic.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "enclave/wire.hpp"

namespace teems::swarm {
namespace {

uint64_t scale(uint64_t random, uint64_t bound) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(random) * bound) >> 64U);
}

class Prng {
 public:
  explicit Prng(uint64_t seed) : state_(seed) {}
  uint64_t next() { return mix(state_ += kGolden); }
  uint64_t below(uint64_t bound) { return scale(next(), bound); }

 private:
  uint64_t state_;
};

}  // namespace

Traffic::Traffic(const Params& params, std::string_view pattern, uint64_t seed)
    : params_(params),
      pattern_(static_cast<Pattern>(std::find(kPatterns.begin(), kPatterns.end(), pattern) -
                                    kPatterns.begin())),
      seed_(mix(seed + kGolden)) {
  if (pattern_ > Pattern::zipf) {
    throw std::invalid_argument("no traffic pattern is called " + std::string(pattern));
  }
  if (pattern_ != Pattern::zipf) return;
  uint64_t total = 0;
  zipf_totals_.reserve(params.clients);
  for (uint64_t rank = 1; rank <= params.clients; rank++) {
    zipf_totals_.push_back(total += (uint64_t{1} << 48U) / rank);
  }
}

std::vector<uint32_t> Traffic::receivers(uint64_t stream, size_t slots) const {
  const size_t clients = params_.clients;
  std::vector<uint32_t> receivers(clients * slots, kNobody);
  Prng prng(mix(seed_ ^ mix(stream)));
  for (size_t i = 0; i < receivers.size() && pattern_ != Pattern::idle; i++) {
    if (pattern_ == Pattern::uniform) {
      // Fisher-Yates from the inside out, for each slot.
      const size_t swapped = prng.below(i / slots + 1) * slots + i % slots;
      receivers[i] = receivers[swapped];
      receivers[swapped] = static_cast<uint32_t>(i / slots);
    } else {
      receivers[i] = choose(prng.next());
    }
  }
  return receivers;
}

uint32_t Traffic::choose(uint64_t random) const {
  size_t chosen = scale(seed_, params_.clients);
  if (pattern_ == Pattern::one_server) {
    const size_t home = chosen % params_.servers;
    chosen = scale(random, clients_on(params_, home)) * params_.servers + home;
  } else if (pattern_ == Pattern::zipf) {
    const uint64_t draw = scale(random, zipf_totals_.back());
    chosen =
        std::upper_bound(zipf_totals_.begin(), zipf_totals_.end(), draw) - zipf_totals_.begin();
  }
  return static_cast<uint32_t>(chosen);
}

uint64_t Traffic::topics() const {
  return uint64_t{params_.clients} * (has_pairs() ? params_.follows : 1);
}

uint64_t Traffic::followed_topic(Port reader) const {
  const uint64_t place = uint64_t{reader.client} * params_.follows + reader.slot;
  if (has_pairs()) return place;
  if (pattern_ == Pattern::hotspot && reader.slot > 0) return kNoTopic;
  return choose(mix(seed_ + place * kGolden));
}

uint64_t Traffic::posted_topic(uint32_t writer, uint64_t number) const {
  if (pattern_ == Pattern::uniform) {
    const uint64_t place = number % params_.follows;
    const uint64_t reader = (writer + scale(mix(seed_ + place), params_.clients)) % params_.clients;
    return reader * params_.follows + place;
  }
  if (pattern_ == Pattern::one_server) {
    return writer % params_.servers == choose(0) % params_.servers ? writer : kNoTopic;
  }
  return pattern_ == Pattern::idle ? kNoTopic : choose(mix(mix(~seed_ + number) + writer));
}

uint32_t Traffic::reported_key(uint32_t client, uint64_t epoch) const {
  const uint64_t random = mix(mix(~seed_ + epoch) + client);
  if (pattern_ == Pattern::hotspot || pattern_ == Pattern::zipf) return choose(random);
  const bool is_silent =
      pattern_ == Pattern::idle ||
      (pattern_ == Pattern::one_server && client % params_.servers != choose(0) % params_.servers);
  const uint32_t keys = params_.tally_keys != 0 ? params_.tally_keys : params_.tally_rows;
  return is_silent ? kNobody : static_cast<uint32_t>(scale(random, keys));
}

std::vector<uint32_t> Traffic::id_receivers(uint64_t epoch) const {
  return receivers(2 * epoch, params_.id_out);
}

Pairing Traffic::token_pairing(uint64_t phase) const {
  const std::vector<uint32_t> wanted = receivers(2 * phase + 1, params_.token_out);
  Pairing pairing{std::vector<Port>(wanted.size()),
                  std::vector<Port>(size_t{params_.clients} * params_.token_in)};
  std::vector<uint8_t> granted(wanted.empty() ? 0 : params_.clients);
  for (size_t i = 0; i < wanted.size(); i++) {
    const uint32_t receiver = wanted[i];
    if (receiver == kNobody || granted[receiver] == params_.token_in) continue;
    const uint32_t slot = granted[receiver]++;
    pairing.receiver_of[i] = {receiver, slot};
    pairing.sender_of[size_t{receiver} * params_.token_in + slot] = {
        static_cast<uint32_t>(i / params_.token_out), static_cast<uint32_t>(i % params_.token_out)};
    pairing.slots_used = std::max(pairing.slots_used, slot + 1);
  }
  return pairing;
}

size_t Traffic::write_body(uint64_t epoch, Port sender, Bytes body) const {
  const uint64_t name = mix(mix(seed_ + epoch) ^ (uint64_t{sender.client} << 8U) ^ sender.slot);
  const uint64_t step = mix(name) | 1U;
  uint64_t word = name;
  for (size_t at = 0; at < body.size(); at += sizeof word) store(&body[at], word += step);
  body[0] = static_cast<uint8_t>(sender.slot);
  // Half are full, and the rest of any length.
  const size_t length = std::min(body.size(), 1 + scale(name, 2 * body.size()));
  std::fill(body.begin() + static_cast<ptrdiff_t>(length), body.end(), 0);
  return length;
}

}  // namespace teems::swarm
