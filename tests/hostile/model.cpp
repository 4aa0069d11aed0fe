#include "model.hpp"

namespace teems::hostile {

EpochModel::EpochModel(const Plan& plan, const History& before,
                       const std::map<uint32_t, Credential>& present,
                       const std::map<uint32_t, Buffer>& bundles)
    : after(before), params_(plan.params) {
  after.epoch++;
  for (const auto& [id, credential] : present) due_[id].tag = credential.tag.raw();
  for (const auto& [id, bundle] : bundles) {
    after.enrolled[id] = present.at(id);
    due_[id].included = true;
    read_messages({id, due_[id].tag}, bundle);
    read_request({id, due_[id].tag}, load<Control>(bundle.data()));
  }
}

void EpochModel::read_messages(Address sender, const Buffer& bundle) {
  const uint8_t* tokens = &bundle[sizeof(Control)];
  const uint8_t* message = tokens + params_.token_out * sizeof(Token);
  for (size_t i = 0; i < params_.token_out + params_.id_out; i++, message += params_.msg_size) {
    const Address to{load<uint32_t>(message) - 1, load<uint64_t>(message + 8) & kLow48};
    const uint64_t length = load<uint32_t>(message + 4);
    if (to.id >= params_.clients || length > params_.msg_size - sizeof(MessageHeader)) continue;
    Buffer delivered(message, message + params_.msg_size);
    store(delivered.data(), MessageHeader{(sender.id + 1) | (length << 32U), 0});
    if (i >= params_.token_out) {
      due_[to.id].by_id.push_back({delivered, to.tag});
      id_messages++;
      continue;
    }
    const auto found = after.tokens.find(load<std::array<uint64_t, 4>>(tokens + i * sizeof(Token)));
    if (found == after.tokens.end()) continue;
    const Lease& lease = found->second;
    if (lease.holder != sender || lease.receiver != to || after.epoch > lease.last_epoch ||
        after.epoch % params_.token_cycle != lease.phase) {
      continue;
    }
    const auto [place, is_first] = due_[to.id].by_slot.emplace(lease.slot, delivered);
    require(load<uint32_t>(place->second.data()) == sender.id + 1, "two senders own one slot");
    if (!is_first) continue;
    due_[sender.id].valid_tokens |= uint64_t{1} << i;
    token_messages++;
  }
}

void EpochModel::read_request(Address receiver, const Control& control) {
  const uint64_t fields = control.holder_slot_phase.raw();
  const Lease asked{{static_cast<uint32_t>(fields) - 1, control.holder_tag.raw() & kLow48},
                    receiver,
                    (fields >> 32U) & 0xFF,
                    (fields >> 40U) & 0xFF,
                    control.last_epoch.raw()};
  if (asked.holder.id >= params_.clients || asked.slot >= params_.token_in ||
      asked.phase >= params_.token_cycle || asked.last_epoch <= after.epoch ||
      asked.last_epoch > kLow48) {
    return;
  }
  Lease& lease = after.leases[{receiver.id, asked.slot, asked.phase}];
  const bool lapsed = lease.last_epoch <= after.epoch;
  const bool renewal = lease.holder == asked.holder && asked.last_epoch >= lease.last_epoch;
  if (lapsed || renewal) due_[receiver.id].grant = lease = asked;
}

void EpochModel::check(const Mailbox& mailbox) {
  require(mailbox.epoch == after.epoch, "a mailbox is of another epoch");
  const Due& due = due_.at(mailbox.client);
  const auto notice = load<Notice>(mailbox.plain.data());
  require(notice.included == (due.included ? 1 : 0), "the notice is wrong about the bundle");
  require(notice.valid_tokens.raw() == due.valid_tokens, "the notice is wrong about the tokens");

  const auto token = load<std::array<uint64_t, 4>>(bytes_of(notice.granted).data());
  if (due.grant) {
    require(token[0] == (after.epoch | due.grant->slot << 48U) &&
                token[1] == (due.grant->last_epoch | due.grant->phase << 48U),
            "a grant was refused, or has other terms");
    after.tokens[token] = *due.grant;
  } else {
    require(token == std::array<uint64_t, 4>{}, "a token was granted that was not due");
  }

  const uint8_t* message = &mailbox.plain[sizeof notice];
  for (size_t slot = 0; slot < params_.token_in; slot++, message += params_.msg_size) {
    const Buffer sent =
        due.by_slot.contains(slot) ? due.by_slot.at(slot) : Buffer(params_.msg_size);
    require(std::equal(sent.begin(), sent.end(), message), "a token slot has the wrong contents");
  }
  check_id_mail(due, message);
}

// A message with the wrong tag takes no slot.
void EpochModel::check_id_mail(const Due& due, const uint8_t* messages) const {
  std::vector<Buffer> genuine;
  for (const Letter& letter : due.by_id) {
    if (letter.tag == due.tag) genuine.push_back(letter.delivered);
  }
  const Buffer blank(params_.msg_size);
  for (size_t slot = 0; slot < params_.id_in; slot++, messages += params_.msg_size) {
    const Buffer arrived(messages, messages + params_.msg_size);
    if (genuine.empty()) {
      require(arrived == blank, "more ID messages arrived than were sent");
      continue;
    }
    require(arrived != blank, "an ID message was lost");
    const auto sent = std::find(genuine.begin(), genuine.end(), arrived);
    require(sent != genuine.end(), "an ID message is altered, repeated or someone else's");
    genuine.erase(sent);
  }
}

std::optional<Parcel> open_parcel(World& world, ConstBytes frame, const Credential& credential) {
  const auto header = load<ParcelHeader>(&frame[sizeof(FrameHeader)]);
  const ConstBytes sealed = frame.subspan(sizeof(FrameHeader) + sizeof header);
  Buffer plain(sealed.size() - crypto::kTagBytes);
  if (!world.suite->open(parcel_key(*world.suite, credential.secret, header),
                         nonce_of(Purpose::parcel, header.serial), bytes_of(header),
                         sealed.first(plain.size()), plain.data(), &sealed[plain.size()])) {
    return std::nullopt;
  }
  return Parcel{header, plain};
}

Buffer fold_model(const Plan& plan, const std::vector<Mailbox>& mailboxes) {
  const Params& params = plan.params;
  const size_t first_id_cell = plan.client_grants * params.backlog;
  const size_t cells = first_id_cell + (params.id_in > 0 ? params.backlog : 0);
  Buffer folded(cells * params.msg_size);
  const auto sender_in = [&](size_t cell) {
    return load<uint32_t>(&folded[cell * params.msg_size]);
  };
  for (const Mailbox& mailbox : mailboxes) {
    for (size_t slot = 0; slot < plan.in_slots; slot++) {
      const uint8_t* message = &mailbox.plain[sizeof(Notice) + slot * params.msg_size];
      const auto sender = load<uint32_t>(message);
      if (sender == 0) continue;
      size_t cell = first_id_cell;
      if (slot < params.token_in) {
        const size_t backlog = mailbox.epoch % params.token_cycle * params.token_in + slot;
        cell = backlog * params.backlog + message[sizeof(MessageHeader)] % params.backlog;
      } else {
        while (cell < cells && sender_in(cell) != sender && sender_in(cell) != 0) cell++;
      }
      if (cell < cells) std::copy_n(message, params.msg_size, &folded[cell * params.msg_size]);
    }
  }
  return folded;
}

}  // namespace teems::hostile
