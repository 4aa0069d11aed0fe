#include "swarm/script.hpp"

#include <algorithm>
#include <stdexcept>

namespace teems::swarm {
namespace {

size_t phases_seen(const Params& params, uint64_t epochs) {
  return std::clamp<uint64_t>(epochs, 1, params.token_cycle);
}

}  // namespace

Script::Script(const Params& params, std::string_view pattern, uint64_t seed, uint64_t epochs)
    : plan(make_plan(params)), traffic(params, pattern, seed), tags(params.clients) {
  for (size_t phase = 0; phase < phases_seen(params, epochs); phase++) {
    pairings.push_back(traffic.token_pairing(phase));
    slots_used = std::max(slots_used, pairings.back().slots_used);
  }
  setup_epochs = pairings.size() * slots_used;
  tokens.resize(pairings.size() * params.clients * params.token_in);
}

void Script::advance() {
  epoch++;
  if (in_setup()) {
    pairing = (epoch - 1) / slots_used;
    granting_slot = static_cast<uint32_t>((epoch - 1) % slots_used);
    return;
  }
  pairing = (epoch - setup_epochs - 1) % plan.params.token_cycle;
  if (pairing >= pairings.size()) throw std::logic_error("the swarm has run all its epochs");
  id_receivers = traffic.id_receivers(epoch);
  id_demand.assign(plan.params.clients, 0);
  for (const uint32_t receiver : id_receivers) {
    if (receiver != kNobody) id_demand[receiver]++;
  }
}

size_t script_bytes(const Params& params, uint64_t epochs) {
  const size_t phase_bytes =
      params.token_out * sizeof(Port) + params.token_in * (sizeof(Port) + sizeof(Token));
  // Tags, Zipf's totals and demand; and the lists of receivers, which are built beside the old.
  const size_t other_bytes = 20 + sizeof(uint32_t) * (2 * params.id_out + params.token_out);
  return params.clients * (phases_seen(params, epochs) * phase_bytes + other_bytes);
}

}  // namespace teems::swarm
