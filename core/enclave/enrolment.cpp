// Who holds which id, and on which link. All of that is public; secrets and tags are not.
#include <algorithm>

#include "enclave/board_layout.hpp"
#include "enclave/free_ids.hpp"
#include "enclave/history.hpp"
#include "enclave/links.hpp"
#include "enclave/parcel_chain.hpp"

namespace teems {
namespace {

struct Range {
  size_t first_local;
  size_t clients;
};

bool is_free(const Account& account) { return account.standing == Standing::free; }

bool is_invited(const Server& server, const Request& request, Range range) {
  const crypto::Block due =
      invitation_for(server.suite(), server.config.door_key, request.first, request.count,
                     server.memory.accounts[range.first_local].evictions);
  return declassify(equal_bytes(due, request.invitation), "the host learns who enrols");
}

void draw_credentials(Server& server, Range range) {
  const auto credentials = server.memory.credentials.subspan(range.first_local, range.clients);
  server.random().fill(array_bytes(credentials));
  for (Credential& credential : credentials) credential.tag = credential.tag & kLow48;
}

// A link that has lost all its clients is closed.
void take_from_link(Server& server, const ClientSession& session) {
  if (session.link == 0) return;
  ClientLink& link = client_link(server, session.link);
  if (--link.sessions_held == 0) link = {};
}

void set_member_key(const Server& server, size_t local, const crypto::Key& key) {
  if (!server.memory.member_keys.empty()) server.memory.member_keys[local] = key;
}

Answer enrol(Server& server, Range range) {
  const auto accounts = server.memory.accounts.subspan(range.first_local, range.clients);
  if (!std::all_of(accounts.begin(), accounts.end(), is_free)) return Answer::taken;
  for (Account& account : accounts) account.reset(Standing::provisional, server.epoch() - 1);
  draw_credentials(server, range);
  server.enrolled += range.clients;
  return Answer::accepted;
}

Answer check_proof(const Server& server, Range range, const Channel& channel,
                   const Request& request) {
  crypto::Block due{};
  for (size_t local = range.first_local; local < range.first_local + range.clients; local++) {
    if (is_free(server.memory.accounts[local])) return Answer::bad_proof;
    xor_into(due, session_key(server.suite(), server.memory.credentials[local].secret,
                              channel.session.handshake_hash)
                      .proof);
  }
  return declassify(equal_bytes(due, request.proof), "the host learns who connects")
             ? Answer::accepted
             : Answer::bad_proof;
}

uint32_t pace_of(const Server& server, const Request& request) {
  return is_paced(server.params) ? std::clamp(request.pace, 1U, kSlowestPace) : 1;
}

// The caller gives them their keys.
void take_sessions(Server& server, uint32_t link, const Request& request, Range range) {
  ClientLink& state = client_link(server, link);
  state.first_local = range.first_local;
  state.clients = state.sessions_held = range.clients;
  state.follows_due = range.clients * server.params.follows;
  state.first_epoch = server.epoch();
  state.pace = pace_of(server, request);
  state.credentials_sent = request.operation == Operation::enrol ? 0 : range.clients;
  for (size_t local = range.first_local; local < range.first_local + range.clients; local++) {
    ClientSession& session = server.memory.sessions[local];
    take_from_link(server, session);
    set_member_key(server, local, {});
    session.link = link;
  }
}

Answer admit(Server& server, const Channel& channel, const Request& request, Range& range) {
  const bool enrolling = request.operation == Operation::enrol;
  if (enrolling && request.first == kAnyId && request.count == 1) {
    if (server.config.open_door == 0) return Answer::bad_invitation;
    if (server.enrolled + server.retired == server.home_clients) return Answer::taken;
    range = {FreeIds(server.memory).lowest(), 1};
    return enrol(server, range);
  }
  range = {request.first / server.params.servers, request.count};
  if (request.first % server.params.servers != server.index || range.clients == 0 ||
      range.first_local + range.clients > server.home_clients ||
      (!enrolling && request.operation != Operation::attach)) {
    return Answer::no_such_id;
  }
  // A stranger must not be able to make the server hash a long range.
  if ((enrolling || range.clients > 1) && !is_invited(server, request, range)) {
    return Answer::bad_invitation;
  }
  return enrolling ? enrol(server, range) : check_proof(server, range, channel, request);
}

// False if the id's next holder could learn something of the last. Tokens for it may still be
// spent, and by probing the grants that keep them apart, one could count its contacts.
bool make_room_for_an_heir(const Server& server, Account& account) {
  if (server.params.token_in > 0) return false;
  if (!has_board(server.params)) return true;
  const size_t used = used_spare_banks(server.memory.accounts);
  if (used == spare_banks(server.params)) return false;
  account.spare_bank = static_cast<uint16_t>(used + 1);
  return true;
}

// For a client that has proved its secret.
Answer check_continuity(const Server& server, size_t local, const RequestExtension& extension) {
  if (!is_in_history(server, local, extension.position)) return Answer::other_history;
  const uint32_t latest = server.memory.sessions[local].instance;
  const bool replaced = extension.resuming != 0 && latest != 0 && latest != extension.instance;
  return replaced ? Answer::replaced : Answer::accepted;
}

}  // namespace

Reply join(Server& server, uint32_t link, const Request& request) {
  ClientLink& state = client_link(server, link);
  Range range{};
  const Answer answer = admit(server, state.channel, request, range);
  if (answer != Answer::accepted) return {answer, request.first, request.count, 0, server.epoch()};
  take_sessions(server, link, request, range);
  for (size_t local = range.first_local; local < range.first_local + range.clients; local++) {
    server.memory.sessions[local].key =
        session_key(server.suite(), server.memory.credentials[local].secret,
                    state.channel.session.handshake_hash)
            .key;
    drop_parcel_chain(server, local);
  }
  return {answer, server.id_of(range.first_local), request.count, 0, server.epoch()};
}

Reply join(Server& server, uint32_t link, const Request& request, const RequestExtension& extension,
           ReplyExtension& added) {
  ClientLink& state = client_link(server, link);
  Range range{};
  const bool well_formed = request.count == 1 && extension.step > 0 && extension.step <= kLastStep;
  Answer answer = well_formed ? admit(server, state.channel, request, range) : Answer::no_such_id;
  const size_t local = range.first_local;
  if (answer == Answer::accepted && request.operation == Operation::attach) {
    answer = check_continuity(server, local, extension);
  }
  if (answer != Answer::accepted) return {answer, request.first, request.count, 0, server.epoch()};

  take_sessions(server, link, request, range);
  state.owed_history = state.may_send_early = true;
  record_attachment(server, local);
  set_member_key(server, local, extension.member_key);
  if (request.operation == Operation::enrol) drop_parcel_chain(server, local);
  adopt_parcel_chain(server, local, extension);

  const auto chains = server.memory.parcel_chains;
  added = {{},
           server.memory.accounts[local].saved_epoch,
           server.memory.restarts->history[0].first_epoch,
           chains.empty() ? 0 : chains[local].step};
  server.random().fill(added.seed);
  ClientSession& session = server.memory.sessions[local];
  session.key =
      seeded_session_key(server.suite(), server.memory.credentials[local].secret, added.seed);
  session.instance = extension.instance;
  return {answer, server.id_of(local), 1, 0, server.epoch()};
}

void evict(Server& server, size_t local, uint32_t evictions) {
  Account& account = server.memory.accounts[local];
  if (evictions <= account.evictions) return;
  account.evictions = evictions;
  if (account.standing == Standing::free || account.standing == Standing::retired) return;
  ClientSession& session = server.memory.sessions[local];
  take_from_link(server, session);
  session = {};
  draw_credentials(server, {local, 1});
  drop_parcel_chain(server, local);
  set_member_key(server, local, {});
  server.enrolled--;
  if (account.standing == Standing::enrolled && !make_room_for_an_heir(server, account)) {
    account.standing = Standing::retired;
    server.retired++;
  } else {
    FreeIds(server.memory).release(local);
  }
}

void leave(Server& server, uint32_t link) {
  const ClientLink& state = client_link(server, link);
  for (size_t local = state.first_local; local < state.first_local + state.clients; local++) {
    ClientSession& session = server.memory.sessions[local];
    if (session.link != link) continue;
    session.link = 0;
    session.key = {};
    if (server.memory.accounts[local].standing == Standing::provisional) {
      FreeIds(server.memory).release(local);
      server.enrolled--;
    }
  }
}

}  // namespace teems
