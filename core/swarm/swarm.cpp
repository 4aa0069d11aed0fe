#include "swarm/swarm.hpp"

#include "swarm/board_clients.hpp"
#include "swarm/scripted_clients.hpp"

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
             const std::map<uint32_t, crypto::Block>& invitations, const Workload& workload)
    : script_(params, workload) {
  if (has_board(params)) board_.emplace(script_);
  if (has_tally(params)) tally_.emplace(script_);
  if ((board_ && tally_) || ((board_ || tally_) && !is_paced(params))) {
    throw std::invalid_argument("a swarm uses only one of mail, the board and the tally");
  }
  for (const auto& [link, invitation] : invitations) {
    if (link >= params.clients) throw std::invalid_argument("no client has that id");
    const uint32_t number = link % params.servers;
    Home& home = homes_.try_emplace(number, script_.plan, server_keys, number).first->second;
    if (!home.clients) home.clients = clients_of(home.server);
    const size_t first = link / params.servers;
    const size_t count =
        std::min<size_t>(workload.link_clients, clients_on(params, number) - first);
    home.groups.try_emplace(link, home.server, first, count, invitation, *home.clients);
  }
}

std::unique_ptr<CheckedClients> Swarm::clients_of(HomeServer& home) {
  if (board_) return std::make_unique<BoardClients>(*board_, home.number, *home.suite);
  if (tally_) return std::make_unique<TallyClients>(*tally_, script_.plan, home.number);
  return std::make_unique<ScriptedClients>(script_, home.number);
}

size_t Swarm::feed(uint32_t link, ConstBytes in, double arrived_seconds) {
  home_of(link).clients->counter().arrived_seconds = arrived_seconds;
  return group(link).feed(in);
}

std::vector<uint8_t> Swarm::export_tags(uint32_t home) {
  std::vector<uint8_t> packed;
  for (const auto& [link, group] : homes_.at(home).groups) {
    const auto* first = reinterpret_cast<const uint8_t*>(group.tags().data());
    packed.insert(packed.end(), first, first + group.tags().size() * sizeof(uint64_t));
  }
  return packed;
}

void Swarm::import_tags(uint32_t home, ConstBytes tags) {
  unpack(script_.plan.params, home, tags, array_bytes(std::span(script_.tags)));
}

std::vector<uint8_t> Swarm::export_tokens(uint32_t home) {
  const Params& params = script_.plan.params;
  const Bytes table = array_bytes(std::span(script_.tokens));
  const size_t part = table.size() / params.clients;
  std::vector<uint8_t> packed(clients_on(params, home) * part);
  for (size_t at = 0; at < packed.size(); at += part) {
    std::memcpy(&packed[at], &table[at * params.servers + home * part], part);
  }
  return packed;
}

void Swarm::import_tokens(uint32_t home, ConstBytes tokens) {
  unpack(script_.plan.params, home, tokens, array_bytes(std::span(script_.tokens)));
}

void Swarm::begin_epoch(double seconds) {
  script_.advance(seconds);
  if (board_) board_->advance();
  if (tally_) tally_->advance();
  for (auto& [number, home] : homes_) {
    home.clients->counter().reset();
    home.clients->begin_epoch();
    for (auto& [link, group] : home.groups) {
      if (!script_.is_online(link, script_.epoch)) continue;
      group.begin_epoch();
      if (group.epoch() != script_.epoch) {
        throw LinkFault("a swarm needs a fleet that has run no epoch without it");
      }
    }
    if (script_.epoch == 1) import_tags(number, export_tags(number));
  }
}

void Swarm::check_release(ConstBytes release) {
  if (!tally_ || script_.epoch % tally_->params.tally_window != 0) return;
  tally_->check(release, homes_.begin()->second.clients->counter());
}

DeliveryCounts Swarm::counts() const {
  DeliveryCounts sum;
  for (const auto& [number, home] : homes_) home.clients->counter().add_to(sum);
  return sum;
}

uint64_t Swarm::queued() const {
  uint64_t sum = 0;
  for (const auto& [number, home] : homes_) sum += script_.queued(number);
  return sum;
}

uint64_t Swarm::waiting() const {
  uint64_t sum = 0;
  for (const auto& [number, home] : homes_) sum += home.clients->waiting();
  return sum;
}

size_t swarm_bytes(const Params& params, size_t homes, const Workload& workload) {
  const Plan plan = make_plan(params);
  const size_t client_bytes = 2 * sizeof(crypto::Block) + sizeof(uint64_t) +
                              (has_board(params) ? BoardClients::client_bytes(params) : 0);
  const size_t links = divide_up(plan.max_clients, std::max(workload.link_clients, 1U));
  return script_bytes(params, workload) +
         (has_board(params) ? BoardScript::bytes(params, workload) : 0) +
         (has_tally(params) ? TallyScript::bytes(params) : 0) +
         homes * (plan.max_clients * client_bytes + links * 2 * sizeof(ClientGroup) +
                  HomeServer::plain_bytes(plan));
}

}  // namespace teems::swarm
