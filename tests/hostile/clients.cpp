#include "clients.hpp"

#include <utility>

namespace teems::hostile {

void HostileClients::connect_and_upload(Fleet& fleet, const History& history,
                                        Connections& connections) {
  connections.included.clear();
  for (uint32_t id = 0; id < params_.clients; id++) connect(fleet, history, connections, id);
  for (uint32_t id = 0; id < params_.clients; id++) {
    if (connections.sessions.contains(id)) upload(fleet, history, connections, id);
  }
}

void HostileClients::learn(const History& history) {
  tokens_.insert(history.tokens.begin(), history.tokens.end());
}

void HostileClients::connect(Fleet& fleet, const History& history, Connections& connections,
                             uint32_t id) {
  Node& home = fleet.home_of(id);
  auto& [sessions, present, included, readers] = connections;
  if (sessions.contains(id) && prng_.one_in(8)) {
    home.enclave.reset_link(sessions.at(id).link, false);
    sessions.erase(id);
  }
  if (!credentials_.empty() && prng_.one_in(8)) {
    const Credential& stolen = prng_.pick(credentials_).second;
    const bool is_current = present.contains(id) && present.at(id).secret == stolen.secret;
    require(is_current || Session(home, fleet.keys).attach(id, stolen) == Answer::bad_proof,
            "another client's secret, or a rolled-back one, was accepted");
  }
  if (history.enrolled.contains(id) && prng_.one_in(16)) {
    require(Session(home, fleet.keys).enrol(id) == Answer::taken, "an invitation worked twice");
  }
  if (sessions.contains(id) || prng_.one_in(6)) return;

  Session session = open_session(fleet, history, connections, id);
  const bool known = history.enrolled.contains(id);
  require(
      (known ? session.attach(id, history.enrolled.at(id)) : session.enrol(id)) == Answer::accepted,
      "an honest client was turned away");
  require(session.reply.epoch == history.epoch + 1, "the fleet is in another epoch");
  present[id] = session.credentials[0];
  if (!known) credentials_.emplace_back(id, present[id]);
  sessions.emplace(id, session);
}

Session HostileClients::open_session(Fleet& fleet, const History& history, Connections& connections,
                                     uint32_t id) {
  Session session(fleet.home_of(id), fleet.keys);
  session.table.clear();
  Reader& reader = connections.readers[id] = {};
  for (size_t place = 0; place < params_.follows; place++) {
    const Buffer entry = any_follow(history, prng_.below(3));
    append(session.table, entry);
    reader.follows.push_back(read_follow(suite_, params_, entry.data()));
  }
  return session;
}

void HostileClients::upload(Fleet& fleet, const History& history, Connections& connections,
                            uint32_t id) {
  Session& session = connections.sessions.at(id);
  const uint64_t epoch = history.epoch + 1;
  const Buffer plain = compose(history, connections, id);
  Buffer frame = session.seal_bundle(plain, epoch);
  const auto reconnect = [&] {
    Session newer = open_session(fleet, history, connections, id);
    require(newer.attach(id, session.credentials[0]) == Answer::accepted, "a second link failed");
    return std::exchange(session, newer);
  };

  switch (prng_.below(16)) {
    case 0:  // Withheld.
      break;
    case 1: {  // Altered.
      Buffer altered = frame;
      prng_.pick(altered) ^= 1U << prng_.below(8);
      if (session.send(altered) != Status::ok) connections.sessions.erase(id);
      break;
    }
    case 2:  // Swapped for one of another client, epoch or fork.
      if (!frames_.empty()) session.send(prng_.pick(frames_));
      break;
    case 3:  // Sent on a link that has been replaced.
      require(reconnect().send(frame) == Status::link_closed, "a replaced link is still open");
      break;
    case 4:  // Followed by another on a second link.
      session.send(frame);
      connections.included[id] = plain;
      reconnect();
      session.send(session.seal_bundle(compose(history, connections, id), epoch));
      break;
    default:
      require(session.send(frame) == Status::ok, "a bundle's contents caused an error");
      connections.included[id] = plain;
      connections.readers.at(id).sent_in = epoch;
      if (prng_.one_in(4)) session.send(frame);
  }
  frames_.push_back(frame);
}

Buffer HostileClients::compose(const History& history, const Connections& connections,
                               uint32_t id) {
  Bundle bundle(plan_);
  if (prng_.one_in(32)) {
    prng_.fill(bundle.plain);
    return bundle.plain;
  }
  const auto mostly_below = [&](size_t bound) {
    return prng_.one_in(8) || bound == 0 ? prng_.below(bound + 2) : prng_.below(bound);
  };
  const Address holder = any_address(connections);
  const uint64_t slot = mostly_below(params_.token_in);
  const uint64_t phase = mostly_below(params_.token_cycle);
  bundle.grant(holder.id, holder.tag, slot, phase,
               prng_.one_in(16) ? kLow48 + prng_.below(2) : history.epoch + prng_.below(8));

  Buffer body(params_.msg_size - sizeof(MessageHeader));
  for (size_t i = 0; i < plan_.out_slots; i++) {
    if (prng_.one_in(8)) continue;
    Address to = any_address(connections);
    if (i < params_.token_out) {
      const auto [token, receiver] = any_token(connections, id);
      bundle.spend(i, token);
      if (!prng_.one_in(8)) to = receiver;
    }
    prng_.fill(body);
    const uint64_t stray_bits = prng_.one_in(8) ? prng_.next() << 48U : 0;
    const uint64_t length = prng_.one_in(16) ? body.size() + 1 : prng_.below(body.size() + 1);
    bundle.write(i, to.id, to.tag | stray_bits, body, length);
  }
  if (has_board(params_)) add_posts(history, bundle);
  if (has_tally(params_) && !prng_.one_in(4)) {
    // What lies beyond a key's length, and in the place of the count, must not matter.
    constexpr std::array<uint64_t, 8> kLengths{1, 3, 3, 3, 3, 16, 17, 18};
    bundle.report(
        {{prng_.below(4) | (uint64_t{prng_.below(2)} << 16U), uint64_t{prng_.below(2)} << 56U},
         prng_.pick(kLengths) | (prng_.next() << 32U),
         prng_.one_in(4) ? prng_.next() : uint64_t{prng_.below(9)} - 4});
  }
  return bundle.plain;
}

void HostileClients::add_posts(const History& history, Bundle& bundle) {
  const BoardLayout layout = board_of(params_);
  const Buffer change = any_follow(history, prng_.one_in(4) ? prng_.below(params_.follows + 2) : 0);
  std::copy(change.begin(), change.end(), &bundle.plain[layout.change()]);
  Buffer body(layout.body_bytes());
  for (size_t slot = 0; slot < params_.post_out; slot++) {
    prng_.fill(body);
    const uint64_t cell = prng_.below(params_.post_keep + 2) + (prng_.one_in(16) ? 65536 : 0);
    const uint64_t length = prng_.one_in(16) ? body.size() + 1 : prng_.below(body.size() + 1);
    const uint64_t lifetime = prng_.below(4) | (prng_.next() << 32U);
    bundle.post(slot,
                {cell | (length << 32U), lifetime, any_key(true), {prng_.below(3), prng_.next()}},
                body);
  }
}

// Of one of two topics, and now and then the key that gives the other right.
LabelKey HostileClients::any_key(bool for_posting) {
  const crypto::Block writing{static_cast<uint8_t>(1 + prng_.below(2))};
  const crypto::Block reading{writing[0], 1};
  if (for_posting != prng_.one_in(8)) return {writing, reading_half(suite_, reading)};
  return {writing_half(suite_, writing), reading};
}

Buffer HostileClients::any_follow(const History& history, uint64_t place) {
  const uint64_t first_epoch = prng_.one_in(2) ? 1 : 1 + prng_.below(history.epoch + 2);
  const uint64_t cursor = (first_epoch << board_of(params_).draw_bits()) - 1;
  const uint64_t all = uint64_t{0xFFFFFFFF} << 32U;
  Buffer entry;
  append(entry, bytes_of(FollowEntry{place, cursor, any_key(false)}));
  if (params_.filter_depth > 0)
    append(entry, bytes_of(Ranges{all | prng_.below(2), all, all, all}));
  return entry;
}

Address HostileClients::any_address(const Connections& connections) {
  if (prng_.one_in(8)) {
    const auto& [id, credential] = prng_.pick(credentials_);
    return {id, credential.tag.raw()};
  }
  // The first client is everyone's favourite, so that its ID slots overflow.
  const uint32_t id = prng_.one_in(3) ? 0 : prng_.below(params_.clients + 1);
  return {id, connections.present.contains(id) ? connections.present.at(id).tag.raw() : 0};
}

std::pair<Token, Address> HostileClients::any_token(const Connections& connections, uint32_t id) {
  const bool steals = prng_.one_in(8);
  std::vector<std::pair<Token, Address>> choices;
  for (const auto& [words, lease] : tokens_) {
    if (steals || lease.holder.id == id) {
      choices.emplace_back(load<Token>(bytes_of(words).data()), lease.receiver);
    }
  }
  if (choices.empty()) return {Token{}, any_address(connections)};
  auto choice = prng_.pick(choices);
  if (prng_.one_in(8)) {
    const Bytes forged = writable_bytes_of(choice.first);
    prng_.pick(forged) ^= 1U << prng_.below(8);
  }
  return choice;
}

}  // namespace teems::hostile
