// Files a mailbox's messages in a folded parcel's backlogs.
#include "channels/mail.hpp"
#include "oblivious/scan.hpp"

namespace teems {
namespace {

SecretWord sender_field(const uint8_t* message) {
  return party_of(load<MessageHeader>(message)).id + 1;
}

void file_token_message(const Params& params, ConstBytes message, uint8_t* cells) {
  const SecretBit real = nonzero(sender_field(message.data()));
  const SecretWord choice = message[sizeof(MessageHeader)];
  const SecretWord quotient = (choice * (65536 / params.backlog + 1)) >> 16U;  // Exact for a byte.
  const SecretWord wanted = choice - quotient * params.backlog;
  for (size_t cell = 0; cell < params.backlog; cell++) {
    oblivious::copy_if(real & equal(wanted, cell), message, cells + cell * message.size());
  }
}

// Cells fill from the front, so a sender's own comes before any that is free.
void file_id_message(const Params& params, ConstBytes message, uint8_t* cells) {
  const SecretWord sender = sender_field(message.data());
  SecretBit unfiled = nonzero(sender);
  for (size_t i = 0; i < params.backlog; i++) {
    uint8_t* cell = cells + i * message.size();
    const SecretWord occupant = sender_field(cell);
    const SecretBit here = unfiled & (equal(occupant, sender) | !nonzero(occupant));
    oblivious::copy_if(here, message, cell);
    unfiled = unfiled & !here;
  }
}

}  // namespace

void Mail::fold(uint64_t epoch, const uint8_t* mailbox, uint8_t* folded) const {
  const Params& params = plan_.params;
  for (size_t slot = 0; slot < params.token_in; slot++) {
    file_token_message(params, {mailbox + layout_.received(slot), params.msg_size},
                       folded + layout_.backlog(epoch % params.token_cycle, slot));
  }
  for (size_t i = 0; i < params.id_in; i++) {
    file_id_message(params, {mailbox + layout_.received_by_id(i), params.msg_size},
                    folded + layout_.id_backlog());
  }
}

}  // namespace teems
