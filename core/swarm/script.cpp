#include "swarm/script.hpp"

#include <algorithm>
#include <stdexcept>

namespace teems::swarm {
namespace {

size_t phases_seen(const Params& params, uint64_t epochs) {
  return std::clamp<uint64_t>(epochs, 1, params.token_cycle);
}

// Stored mail starts with the last epoch of its receiver's session.
size_t epochs_to_keep(const Params& params, const Workload& workload) {
  const uint64_t absence = Presence(params, workload).longest_absence_epochs();
  return params.backlog == 0 || absence == 0 ? 1 : std::min(workload.epochs, absence + 1) + 1;
}

}  // namespace

Script::Script(const Params& params, const Workload& workload)
    : plan(make_plan(params)),
      traffic(params, workload.traffic, workload.seed),
      tags(params.clients),
      presence_(params, workload),
      kept_epochs_(epochs_to_keep(params, workload)) {
  for (size_t phase = 0; phase < phases_seen(params, workload.epochs); phase++) {
    pairings.push_back(traffic.token_pairing(phase));
    slots_used_ = std::max(slots_used_, pairings.back().slots_used);
  }
  setup_epochs = pairings.size() * slots_used_;
  tokens.resize(pairings.size() * params.clients * params.token_in);
  if (workload.load > 0) queues_.emplace(params, workload);
  if (params.backlog > 0) next_cells_.resize(pairings.size() * params.clients * params.token_out);
}

void Script::advance(double seconds) {
  const bool granting = epoch < setup_epochs;
  const size_t pairing =
      granting ? epoch / slots_used_ : (epoch - setup_epochs) % plan.params.token_cycle;
  if (pairing >= pairings.size()) throw std::logic_error("the swarm has run all its epochs");
  if (history_.size() == kept_epochs_) history_.pop_front();
  EpochTraffic& next = history_.emplace_back();
  next.epoch = ++epoch;
  next.pairing = pairing;
  next.seconds = seconds;
  next.silent = granting;
  next.id_demand.resize(plan.params.clients);
  if (granting) {
    granting_slot = static_cast<uint32_t>((epoch - 1) % slots_used_);
    return;
  }
  next.id_receivers = traffic.id_receivers(epoch);
  if (queues_ || presence_.varies()) fill_slots(next);
  if (!next_cells_.empty()) choose_cells(next);
  for (const uint32_t receiver : next.id_receivers) {
    if (receiver != kNobody) next.id_demand[receiver]++;
  }
}

std::optional<double> Script::take_message(uint32_t client) {
  if (!is_online(client, epoch)) return std::nullopt;
  return queues_ ? queues_->pop(client) : now().seconds;
}

// A message goes to whomever the pattern names for the slot that it leaves in.
void Script::fill_slots(EpochTraffic& next) {
  const Params& params = plan.params;
  if (queues_) queues_->begin_epoch(next.seconds);
  next.written_seconds.reserve(params.clients * plan.out_slots);
  for (uint32_t client = 0; client < params.clients; client++) {
    const auto fill = [&](uint32_t receiver) {
      const auto written = receiver == kNobody ? std::nullopt : take_message(client);
      next.written_seconds.push_back(written.value_or(EpochTraffic::kUnused));
      return written.has_value();
    };
    for (size_t slot = 0; slot < params.token_out; slot++) {
      fill(pairings[next.pairing].receiver_of[size_t{client} * params.token_out + slot].client);
    }
    for (size_t slot = 0; slot < params.id_out; slot++) {
      uint32_t& receiver = next.id_receivers[size_t{client} * params.id_out + slot];
      if (!fill(receiver)) receiver = kNobody;
    }
  }
}

// In turn, so that a backlog keeps a sender's newest messages.
void Script::choose_cells(EpochTraffic& next) {
  const Params& params = plan.params;
  next.cells.resize(size_t{params.clients} * params.token_out);
  for (size_t i = 0; i < next.cells.size(); i++) {
    const Port sender{static_cast<uint32_t>(i / params.token_out),
                      static_cast<uint32_t>(i % params.token_out)};
    if (token_receiver(next, sender).client == kNobody) continue;
    uint8_t& cell = next_cells_[next.pairing * next.cells.size() + i];
    next.cells[i] = cell;
    cell = static_cast<uint8_t>((cell + 1U) % params.backlog);
  }
}

const EpochTraffic* Script::traffic_of(uint64_t in_epoch) const {
  const uint64_t index = in_epoch - history_.front().epoch;
  return index < history_.size() ? &history_[index] : nullptr;
}

size_t Script::write_body(const EpochTraffic& in, Port sender, Bytes body) const {
  const size_t length = traffic.write_body(in.epoch, sender, body);
  if (!in.cells.empty() && sender.slot < plan.params.token_out) {
    body[0] = in.cells[size_t{sender.client} * plan.params.token_out + sender.slot];
  }
  return length;
}

size_t script_bytes(const Params& params, const Workload& workload) {
  const size_t phase_bytes =
      params.token_out * (sizeof(Port) + 1) + params.token_in * (sizeof(Port) + sizeof(Token));
  const bool partly_used = workload.load > 0 || workload.online < 1;
  const size_t epoch_bytes =
      sizeof(uint32_t) * (1 + params.id_out) + params.token_out +
      (partly_used ? sizeof(double) * (params.token_out + params.id_out) : 0);
  // Tags and Zipf's totals, and the list that a pairing is built from.
  const size_t other_bytes = 16 + sizeof(uint32_t) * params.token_out +
                             (workload.load > 0 ? SendQueues::client_bytes() : 0);
  return params.clients * (phases_seen(params, workload.epochs) * phase_bytes +
                           epochs_to_keep(params, workload) * epoch_bytes + other_bytes);
}

}  // namespace teems::swarm
