#include "swarm/swarm.hpp"

namespace teems::swarm {
namespace {

// `table` has an equal part for every client, and `packed` those of one home server.
void unpack(const Params& params, uint32_t home, ConstBytes packed, Bytes table) {
  const size_t part = table.size() / params.clients;
  if (home >= params.servers || packed.size() != clients_on(params, home) * part) {
    throw std::invalid_argument("that is not what this home server's swarm exported");
  }
  for (size_t at = 0; at < packed.size(); at += part) {
    std::memcpy(&table[at * params.servers + home * part], &packed[at], part);
  }
}

}  // namespace

Swarm::Swarm(const Params& params, ConstBytes server_keys,
             const std::map<uint32_t, crypto::Block>& invitations, std::string_view pattern,
             uint64_t seed, uint64_t epochs)
    : script_(params, pattern, seed, epochs) {
  for (const auto& [home, invitation] : invitations) {
    homes_[home] = std::make_unique<Home>(script_, server_keys, home, invitation);
  }
}

std::vector<uint8_t> Swarm::export_tags(uint32_t home) {
  const auto bytes = std::as_bytes(std::span(group(home).tags()));
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  return {first, first + bytes.size()};
}

void Swarm::import_tags(uint32_t home, ConstBytes tags) {
  unpack(script_.plan.params, home, tags, array_bytes(std::span(script_.tags)));
}

std::vector<uint8_t> Swarm::export_tokens(uint32_t home) {
  const Params& params = script_.plan.params;
  const Bytes table = array_bytes(std::span(script_.tokens));
  const size_t part = table.size() / params.clients;
  std::vector<uint8_t> packed(group(home).clients() * part);
  for (size_t at = 0; at < packed.size(); at += part) {
    std::memcpy(&packed[at], &table[at * params.servers + home * part], part);
  }
  return packed;
}

void Swarm::import_tokens(uint32_t home, ConstBytes tokens) {
  unpack(script_.plan.params, home, tokens, array_bytes(std::span(script_.tokens)));
}

void Swarm::begin_epoch() {
  script_.advance();
  for (const auto& [number, home] : homes_) {
    home->group.begin_epoch();
    if (home->group.epoch() != script_.epoch) {
      throw LinkFault("a swarm needs a fleet that has run no epoch without it");
    }
    if (script_.epoch == 1) import_tags(number, export_tags(number));
    home->scripted.tally = {};
  }
}

DeliveryCounts Swarm::tally() const {
  DeliveryCounts sum;
  for (const auto& [number, home] : homes_) {
    const DeliveryCounts& part = home->scripted.tally;
    sum = {sum.sent + part.sent, sum.delivered + part.delivered, sum.dropped + part.dropped,
           sum.missing + part.missing, sum.wrong + part.wrong};
  }
  return sum;
}

size_t swarm_bytes(const Params& params, size_t homes, uint64_t epochs) {
  const Plan plan = make_plan(params);
  const size_t client_bytes = sizeof(crypto::Block) + sizeof(uint64_t);
  return script_bytes(params, epochs) +
         homes * (plan.max_clients * client_bytes + plan.max_frame_bytes);
}

}  // namespace teems::swarm
