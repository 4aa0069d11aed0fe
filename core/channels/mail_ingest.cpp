// Turns bundles into rows. Whatever is wrong with a message makes it padding.
#include "channels/mail.hpp"
#include "engines/row.hpp"

namespace teems {

class Mail::Batch {
 public:
  Batch(const Mail& mail, const Context& context, const Bundles& bundles)
      : mail_(mail),
        context_(context),
        bundles_(bundles),
        plan_(mail.plan_),
        params_(plan_.params),
        addressing_(plan_),
        phase_(context.epoch % params_.token_cycle),
        client_macs_(params_.token_out + (params_.token_in > 0 ? 1 : 0)) {}

  void ingest() const {
    const std::span<const uint32_t> included = bundles_.included;
    const size_t room = mail_.mac_blocks_.size() / params_.threads;
    TokenMacs macs(mail_.home_, context_.machine.simd, mail_.incarnations_[bundles_.thread],
                   included.size() * client_macs_,
                   mail_.mac_blocks_.subspan(bundles_.thread * room, room));
    for (size_t i = 0; i < included.size(); i++) read_tokens(included[i], macs, i * client_macs_);
    macs.compute(bundles_.suite);
    for (size_t i = 0; i < included.size(); i++) {
      write_token_rows(included[i], macs, i * client_macs_);
      write_id_rows(included[i]);
    }
  }

 private:
  struct Envelope {
    Party receiver;
    SecretWord length;
    SecretBit well_formed;
  };

  [[nodiscard]] const uint8_t* bundle(size_t offset) const {
    return row_at(bundles_.plain, offset);
  }
  [[nodiscard]] Token token(size_t offset, size_t slot) const {
    return load<Token>(bundle(offset) + mail_.layout_.token(slot));
  }
  [[nodiscard]] const uint8_t* message(size_t offset, size_t slot) const {
    return bundle(offset) + mail_.layout_.sent(slot);
  }

  [[nodiscard]] Envelope envelope(size_t offset, size_t slot) const {
    const auto header = load<MessageHeader>(message(offset, slot));
    const Party receiver = party_of(header);
    const SecretWord length = length_of(header);
    return {receiver, length,
            less(receiver.id, params_.clients) & !less(params_.msg_size - sizeof header, length)};
  }

  void read_tokens(size_t offset, TokenMacs& macs, size_t first_mac) const {
    const size_t local = bundles_.first_local + offset;
    const Party client{context_.id_of(local), mail_.home_.tag(local)};
    for (size_t slot = 0; slot < params_.token_out; slot++) {
      macs.set_spent(first_mac + slot, token(offset, slot), client,
                     envelope(offset, slot).receiver);
    }
    if (params_.token_in == 0) return;
    const GrantRequest request = request_in(load<Control>(bundle(offset)));
    const Decision decision =
        decide_grant(params_, context_.epoch, request,
                     mail_.grants_.subspan(local * plan_.client_grants, plan_.client_grants));
    macs.set_granted(first_mac + params_.token_out, decision.token, request.holder, client);
    // Until its MAC is known, that field holds the mask that will blank it for a refusal.
    const SecretWord mask = decision.granted.mask();
    mail_.home_.notice(local).granted = {
        decision.token.granted_and_slot & mask, decision.token.last_and_phase & mask, {mask, mask}};
  }

  void write_token_rows(size_t offset, const TokenMacs& macs, size_t first_mac) const {
    const size_t local = bundles_.first_local + offset;
    Notice& notice = mail_.home_.notice(local);
    const SecretWord* earlier = mail_.buffers_.routes.data() + local * plan_.out_slots;
    for (size_t slot = 0; slot < params_.token_out; slot++) {
      const Envelope to = envelope(offset, slot);
      const Token spent = token(offset, slot);
      const MacBlock& mac = macs.mac(first_mac + slot);
      const SecretWord route =
          addressing_.route(to.receiver.id, spent.granted_and_slot >> 48U, context_.id_of(local));
      SecretBit valid = to.well_formed & is_current(spent, context_.epoch, phase_) &
                        !nonzero((mac[0] ^ spent.mac[0]) | (mac[1] ^ spent.mac[1]));
      // A token names its sender, so this bundle is the only place where it can be spent twice.
      for (size_t i = 0; i < slot; i++) valid = valid & !equal(earlier[i], route);
      notice.valid_tokens = notice.valid_tokens | (valid.as_word() << static_cast<unsigned>(slot));
      write_row(offset, slot, select(valid, route, kPadding), to);
    }
    if (params_.token_in == 0) return;
    const MacBlock& mac = macs.mac(first_mac + params_.token_out);
    notice.granted.mac = {notice.granted.mac[0] & mac[0], notice.granted.mac[1] & mac[1]};
  }

  // Admission makes padding of those that name no client.
  void write_id_rows(size_t offset) const {
    const size_t local = bundles_.first_local + offset;
    for (size_t i = 0; i < params_.id_out; i++) {
      const Envelope to = envelope(offset, params_.token_out + i);
      SecretWord route = kPadding;
      if (mail_.admission_) {
        route = addressing_.route(to.receiver.id, params_.token_in, context_.id_of(local));
        mail_.admission_->enter(
            local, i,
            {select(to.well_formed, to.receiver.id, kNobodysAddress.id), to.receiver.tag});
      }
      write_row(offset, params_.token_out + i, route, to);
    }
  }

  void write_row(size_t offset, size_t slot, SecretWord route, const Envelope& to) const {
    const size_t number = (bundles_.first_local + offset) * plan_.out_slots + slot;
    uint8_t* row = row_at(mail_.buffers_.outgoing, number);
    std::memcpy(row, message(offset, slot), params_.msg_size);
    store(row, RowHeader{route, to.receiver.tag | (to.length << 48U)});
    mail_.buffers_.routes[number] = route;
  }

  const Mail& mail_;
  const Context& context_;
  const Bundles& bundles_;
  const Plan& plan_;
  const Params& params_;
  const Addressing addressing_;
  const uint64_t phase_;
  const size_t client_macs_;
};

void Mail::ingest(const Context& context, const Bundles& bundles) {
  Batch(*this, context, bundles).ingest();
}

}  // namespace teems
