#include "swarm/scripted_clients.hpp"

namespace teems::swarm {

ScriptedClients::ScriptedClients(Script& script, uint32_t home)
    : check_(script),
      script_(&script),
      params_(&script.plan.params),
      layout_(*params_),
      home_(home) {}

uint32_t ScriptedClients::id_of(size_t offset) const {
  return static_cast<uint32_t>(offset * params_->servers + home_);
}

Port ScriptedClients::holder_due(uint32_t client) const {
  if (!script_->in_setup()) return {};
  return script_->pairings[script_->now().pairing]
      .sender_of[size_t{client} * params_->token_in + script_->granting_slot];
}

void ScriptedClients::request_grant(uint32_t client, Bytes bundle) const {
  const uint32_t holder = holder_due(client).client;
  if (holder == kNobody) return;
  const uint64_t phase =
      (script_->setup_epochs + 1 + script_->now().pairing) % params_->token_cycle;
  store(bundle.data(),
        control_for({{holder, script_->tags[holder]}, script_->granting_slot, phase, kLow48}));
}

void ScriptedClients::write_message(Port sender, uint32_t receiver, uint8_t* message) {
  const size_t length = script_->write_body(
      script_->now(), sender,
      {message + sizeof(MessageHeader), params_->msg_size - sizeof(MessageHeader)});
  store(message, message_header({receiver, script_->tags[receiver]}, length));
  check_.counts.sent++;
}

void ScriptedClients::begin_epoch() {
  for (uint32_t client = home_; client < params_->clients && params_->backlog == 0;
       client += params_->servers) {
    if (!script_->is_online(client, script_->epoch)) check_.drop_mail(script_->now(), client);
  }
}

void ScriptedClients::write_bundle(size_t offset, Bytes bundle) {
  const uint32_t client = id_of(offset);
  if (script_->in_setup()) {
    request_grant(client, bundle);
    return;
  }
  store(&bundle[offsetof(Control, saved_epoch)], script_->epoch - 1);
  for (uint32_t slot = 0; slot < params_->token_out; slot++) {
    const Port to = script_->token_receiver(script_->now(), {client, slot});
    if (to.client == kNobody) continue;
    store(&bundle[layout_.token(slot)], script_->tokens[script_->token_index(to)]);
    write_message({client, slot}, to.client, &bundle[layout_.sent(slot)]);
  }
  for (uint32_t slot = 0; slot < params_->id_out; slot++) {
    const uint32_t to = script_->now().id_receivers[size_t{client} * params_->id_out + slot];
    if (to == kNobody) continue;
    write_message({client, params_->token_out + slot}, to, &bundle[layout_.sent_by_id(slot)]);
  }
}

void ScriptedClients::check_notice(uint32_t client, const Notice& notice) {
  uint64_t valid_tokens = 0;
  for (uint32_t slot = 0; slot < params_->token_out; slot++) {
    const Port to = script_->token_receiver(script_->now(), {client, slot});
    if (to.client != kNobody) valid_tokens |= uint64_t{1} << slot;
  }
  const bool granted = notice.granted.last_and_phase.raw() != 0;
  if (notice.included != 1 || notice.valid_tokens.raw() != valid_tokens ||
      granted != (holder_due(client).client != kNobody)) {
    check_.counts.wrong++;
  } else if (granted) {
    script_->tokens[script_->token_index({client, script_->granting_slot})] = notice.granted;
  }
}

void ScriptedClients::read_mailbox(size_t offset, ConstBytes mailbox) {
  const uint32_t client = id_of(offset);
  check_notice(client, load<Notice>(mailbox.data()));
  check_.check_mailbox(script_->now(), client, mailbox.data());
}

void ScriptedClients::read_parcel(size_t offset, const ParcelHeader& header, ConstBytes plain) {
  const uint32_t client = id_of(offset);
  const EpochTraffic* traffic = script_->traffic_of(header.last_epoch);
  if (header.folded()) {
    check_.check_fold(header.first_epoch, header.last_epoch, client, plain.data());
  } else if (traffic == nullptr) {
    check_.counts.wrong++;
  } else if (!script_->is_online(client, header.last_epoch)) {
    check_.check_mailbox(*traffic, client, plain.data());
  }
}

}  // namespace teems::swarm
