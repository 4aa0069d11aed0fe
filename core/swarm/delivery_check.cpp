#include "swarm/delivery_check.hpp"

#include <algorithm>

namespace teems::swarm {
namespace {

Port id_sender_of(const uint8_t* message) {
  return {load<uint32_t>(message) - 1, message[sizeof(MessageHeader)]};
}

}  // namespace

DeliveryCheck::DeliveryCheck(const Script& script)
    : script_(&script),
      params_(&script.plan.params),
      layout_(*params_),
      expected_(params_->msg_size),
      blank_(params_->msg_size) {}

void DeliveryCheck::deliver(const EpochTraffic& traffic, Port sender) {
  count_delivery(script_->written_seconds(traffic, sender));
}

bool DeliveryCheck::is_from(const EpochTraffic& traffic, Port sender, const uint8_t* message) {
  const size_t length =
      script_->write_body(traffic, sender, Bytes(expected_).subspan(sizeof(MessageHeader)));
  store(expected_.data(), message_header({sender.client, 0}, length));
  return std::equal(expected_.begin(), expected_.end(), message);
}

bool DeliveryCheck::is_by_id(const EpochTraffic& traffic, Port sender, uint32_t client) const {
  const uint32_t slot = sender.slot - params_->token_out;
  return traffic.id_demand[client] > 0 && sender.client < params_->clients &&
         slot < params_->id_out &&
         traffic.id_receivers[size_t{sender.client} * params_->id_out + slot] == client;
}

bool DeliveryCheck::is_blank(const uint8_t* message) const {
  return std::equal(blank_.begin(), blank_.end(), message);
}

void DeliveryCheck::check_mailbox(const EpochTraffic& traffic, uint32_t client,
                                  const uint8_t* mailbox) {
  check_token_slots(traffic, client, mailbox + layout_.received(0));
  check_id_slots(traffic, client, mailbox + layout_.received_by_id(0));
}

void DeliveryCheck::check_token_slots(const EpochTraffic& traffic, uint32_t client,
                                      const uint8_t* messages) {
  for (uint32_t slot = 0; slot < params_->token_in; slot++, messages += params_->msg_size) {
    const Port sender = script_->token_sender(traffic, {client, slot});
    const bool due = sender.client != kNobody;
    if (due && is_from(traffic, sender, messages)) {
      deliver(traffic, sender);
      continue;
    }
    if (due) counts.missing++;
    if (!is_blank(messages)) counts.wrong++;
  }
}

void DeliveryCheck::check_id_slots(const EpochTraffic& traffic, uint32_t client,
                                   const uint8_t* messages) {
  std::array<size_t, kMaxSlots> seen;
  size_t genuine = 0;
  for (size_t slot = 0; slot < params_->id_in; slot++, messages += params_->msg_size) {
    if (is_blank(messages)) continue;
    const Port sender = id_sender_of(messages);
    const size_t index = sender.client * script_->plan.out_slots + sender.slot;
    if (is_by_id(traffic, sender, client) && is_from(traffic, sender, messages) &&
        std::count(seen.begin(), seen.begin() + genuine, index) == 0) {
      seen[genuine++] = index;
      deliver(traffic, sender);
    } else {
      counts.wrong++;
    }
  }
  const size_t due = std::min(traffic.id_demand[client], params_->id_in);
  counts.missing += due - genuine;
  counts.dropped += traffic.id_demand[client] - due;
}

void DeliveryCheck::drop_mail(const EpochTraffic& traffic, uint32_t client) {
  counts.dropped += traffic.id_demand[client];
  for (uint32_t slot = 0; slot < params_->token_in; slot++) {
    if (script_->token_sender(traffic, {client, slot}).client != kNobody) counts.dropped++;
  }
}

void DeliveryCheck::check_fold(uint64_t first_epoch, uint64_t last_epoch, uint32_t client,
                               const uint8_t* folded) {
  std::vector<const EpochTraffic*> epochs;
  for (uint64_t epoch = first_epoch; epoch <= last_epoch; epoch++) {
    epochs.push_back(script_->traffic_of(epoch));
    if (epochs.back() == nullptr) {
      counts.wrong++;
      return;
    }
  }
  // All that is new counts as dropped, until a cell turns out to hold it.
  for (size_t i = 1; i < epochs.size(); i++) drop_mail(*epochs[i], client);
  const uint64_t delivered_before = counts.delivered;
  for (size_t phase = 0; phase < params_->token_cycle; phase++) {
    for (uint32_t slot = 0; slot < params_->token_in; slot++) {
      check_token_backlog(epochs, phase, {client, slot}, folded + layout_.backlog(phase, slot));
    }
  }
  if (params_->id_in > 0) check_id_backlog(epochs, client, folded + layout_.id_backlog());
  counts.dropped -= counts.delivered - delivered_before;
}

// Each cell holds the newest message that chose it.
void DeliveryCheck::check_token_backlog(Epochs epochs, size_t phase, Port receiver,
                                        const uint8_t* cells) {
  std::array<const EpochTraffic*, kMaxSlots> newest{};
  for (const EpochTraffic* traffic : epochs) {
    const Port sender = script_->token_sender(*traffic, receiver);
    if (traffic->epoch % params_->token_cycle != phase || sender.client == kNobody) continue;
    newest[traffic->cells[size_t{sender.client} * params_->token_out + sender.slot]] = traffic;
  }
  for (size_t cell = 0; cell < params_->backlog; cell++, cells += params_->msg_size) {
    const EpochTraffic* traffic = newest[cell];
    const Port sender = traffic == nullptr ? Port{} : script_->token_sender(*traffic, receiver);
    if (traffic != nullptr && is_from(*traffic, sender, cells)) {
      if (traffic != epochs.front()) deliver(*traffic, sender);
      continue;
    }
    if (traffic != nullptr) counts.missing++;
    if (!is_blank(cells)) counts.wrong++;
  }
}

// The first senders have a cell each, with their newest message. Only admission knows which ones
// won an epoch that had too many, so this checks all that holds whichever did.
void DeliveryCheck::check_id_backlog(Epochs epochs, uint32_t client, const uint8_t* cells) {
  const auto slots_to_client = [&](const EpochTraffic& traffic, uint32_t sender) {
    size_t count = 0;
    for (uint32_t slot = params_->token_out; slot < script_->plan.out_slots; slot++) {
      if (is_by_id(traffic, {sender, slot}, client)) count++;
    }
    return count;
  };
  std::vector<uint32_t> senders;
  for (size_t cell = 0; cell < params_->backlog; cell++, cells += params_->msg_size) {
    if (is_blank(cells)) continue;
    const Port sender = id_sender_of(cells);
    const auto found = std::find_if(epochs.rbegin(), epochs.rend(), [&](const EpochTraffic* in) {
      return is_by_id(*in, sender, client) && is_from(*in, sender, cells);
    });
    const bool stale = std::any_of(epochs.rbegin(), found, [&](const EpochTraffic* later) {
      return slots_to_client(*later, sender.client) > 0 &&
             later->id_demand[client] <= params_->id_in;
    });
    if (found == epochs.rend() || stale ||
        std::count(senders.begin(), senders.end(), sender.client) > 0) {
      counts.wrong++;
      continue;
    }
    senders.push_back(sender.client);
    if (*found != epochs.front()) deliver(**found, sender);
  }
  if (senders.size() == params_->backlog) return;
  // With a cell to spare, every winner's sender has one.
  for (const EpochTraffic* traffic : epochs) {
    size_t explained = 0;
    for (const uint32_t sender : senders) explained += slots_to_client(*traffic, sender);
    const size_t winners = std::min(traffic->id_demand[client], params_->id_in);
    counts.missing += winners - std::min(winners, explained);
  }
}

}  // namespace teems::swarm
