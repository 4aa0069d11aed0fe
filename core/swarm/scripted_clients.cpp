#include "swarm/scripted_clients.hpp"

#include <algorithm>

namespace teems::swarm {

ScriptedClients::ScriptedClients(Script& script, uint32_t home)
    : script_(&script),
      params_(&script.plan.params),
      layout_(*params_),
      home_(home),
      expected_(params_->msg_size),
      blank_(params_->msg_size) {}

uint32_t ScriptedClients::id_of(size_t offset) const {
  return static_cast<uint32_t>(offset * params_->servers + home_);
}

Port ScriptedClients::holder_due(uint32_t client) const {
  if (!script_->in_setup()) return {};
  return script_->pairings[script_->pairing]
      .sender_of[size_t{client} * params_->token_in + script_->granting_slot];
}

void ScriptedClients::request_grant(uint32_t client, Bytes bundle) const {
  const uint32_t holder = holder_due(client).client;
  if (holder == kNobody) return;
  const uint64_t phase = (script_->setup_epochs + 1 + script_->pairing) % params_->token_cycle;
  store(bundle.data(),
        control_for({{holder, script_->tags[holder]}, script_->granting_slot, phase, kLow48}));
}

void ScriptedClients::write_message(Port sender, uint32_t receiver, uint8_t* message) {
  const size_t length = script_->traffic.write_body(
      script_->epoch, sender,
      {message + sizeof(MessageHeader), params_->msg_size - sizeof(MessageHeader)});
  store(message, message_header({receiver, script_->tags[receiver]}, length));
  tally.sent++;
}

void ScriptedClients::write_bundle(size_t offset, Bytes bundle) {
  const uint32_t client = id_of(offset);
  if (script_->in_setup()) {
    request_grant(client, bundle);
    return;
  }
  for (uint32_t slot = 0; slot < params_->token_out; slot++) {
    const Port to =
        script_->pairings[script_->pairing].receiver_of[size_t{client} * params_->token_out + slot];
    if (to.client == kNobody) continue;
    store(&bundle[layout_.token(slot)], script_->tokens[script_->token_index(to)]);
    write_message({client, slot}, to.client, &bundle[layout_.sent(slot)]);
  }
  for (uint32_t slot = 0; slot < params_->id_out; slot++) {
    const uint32_t to = script_->id_receivers[size_t{client} * params_->id_out + slot];
    if (to == kNobody) continue;
    write_message({client, params_->token_out + slot}, to, &bundle[layout_.sent_by_id(slot)]);
  }
}

bool ScriptedClients::is_from(Port sender, const uint8_t* message) {
  const size_t length = script_->traffic.write_body(
      script_->epoch, sender, Bytes(expected_).subspan(sizeof(MessageHeader)));
  store(expected_.data(), message_header({sender.client, 0}, length));
  return std::equal(expected_.begin(), expected_.end(), message);
}

bool ScriptedClients::is_blank(const uint8_t* message) const {
  return std::equal(blank_.begin(), blank_.end(), message);
}

void ScriptedClients::check_notice(uint32_t client, const Notice& notice) {
  uint64_t valid_tokens = 0;
  for (size_t slot = 0; slot < params_->token_out && !script_->in_setup(); slot++) {
    const Port to =
        script_->pairings[script_->pairing].receiver_of[size_t{client} * params_->token_out + slot];
    if (to.client != kNobody) valid_tokens |= uint64_t{1} << slot;
  }
  const bool granted = notice.granted.last_and_phase.raw() != 0;
  if (notice.included != 1 || notice.valid_tokens.raw() != valid_tokens ||
      granted != (holder_due(client).client != kNobody)) {
    tally.wrong++;
  } else if (granted) {
    script_->tokens[script_->token_index({client, script_->granting_slot})] = notice.granted;
  }
}

void ScriptedClients::check_token_mail(uint32_t client, const uint8_t* messages) {
  const Pairing& pairing = script_->pairings[script_->pairing];
  for (size_t slot = 0; slot < params_->token_in; slot++, messages += params_->msg_size) {
    const Port sender =
        script_->in_setup() ? Port{} : pairing.sender_of[size_t{client} * params_->token_in + slot];
    const bool due = sender.client != kNobody;
    if (due && is_from(sender, messages)) {
      tally.delivered++;
      continue;
    }
    if (due) tally.missing++;
    if (!is_blank(messages)) tally.wrong++;
  }
}

void ScriptedClients::check_id_mail(uint32_t client, const uint8_t* messages) {
  const size_t demand = script_->in_setup() ? 0 : script_->id_demand[client];
  std::array<size_t, kMaxSlots> seen;
  size_t genuine = 0;
  for (size_t slot = 0; slot < params_->id_in; slot++, messages += params_->msg_size) {
    if (is_blank(messages)) continue;
    const Port sender{load<uint32_t>(messages) - 1, messages[sizeof(MessageHeader)]};
    const size_t id_slot = sender.slot - params_->token_out;
    const size_t index = size_t{sender.client} * params_->id_out + id_slot;
    if (demand > 0 && sender.client < params_->clients && id_slot < params_->id_out &&
        script_->id_receivers[index] == client && is_from(sender, messages) &&
        std::count(seen.begin(), seen.begin() + genuine, index) == 0) {
      seen[genuine++] = index;
    } else {
      tally.wrong++;
    }
  }
  const size_t due = std::min<size_t>(demand, params_->id_in);
  tally.delivered += genuine;
  tally.missing += due - genuine;
  tally.dropped += demand - due;
}

void ScriptedClients::read_mailbox(size_t offset, ConstBytes mailbox) {
  const uint32_t client = id_of(offset);
  check_notice(client, load<Notice>(mailbox.data()));
  check_token_mail(client, mailbox.data() + layout_.received(0));
  check_id_mail(client, mailbox.data() + layout_.received_by_id(0));
}

}  // namespace teems::swarm
