// Links to peers (peers.cpp) and to clients (intake.cpp, clients.cpp and enrolment.cpp).
#pragma once

#include "enclave/epoch.hpp"

namespace teems {

inline constexpr size_t kHandshakeFrameBytes =
    sizeof(FrameHeader) + sizeof(crypto::HandshakeMessage);

struct LongRequest {
  Request request;
  RequestExtension extension;
};

inline void post_handshake(Outbox& outbox, Kind kind, size_t server,
                           const crypto::HandshakeMessage& message) {
  FrameHeader header = frame_header(kind, message.size());
  header.server = static_cast<uint16_t>(server);
  store(outbox.frame.data(), header);
  store(outbox.frame.data() + sizeof header, message);
  outbox.size = kHandshakeFrameBytes;
}

inline size_t drain_outbox(Outbox& outbox, Bytes out) {
  const size_t size = outbox.size;
  if (size == 0 || size > out.size()) return 0;
  std::memcpy(out.data(), outbox.frame.data(), size);
  outbox.size = 0;
  return size;
}

Status pin_manifest(Server& server, ConstBytes keys);
Status reset_peer(Server& server, size_t peer, bool connected);
Status feed_peer(Server& server, size_t peer, ConstBytes in, size_t& consumed);
void drain_peer(Server& server, size_t peer, Bytes out, size_t& written);
// Fills in `awaited`, `first_awaited` and `unsent`.
void count_peers(const Server& server, Progress& progress);
// Between epochs, when nothing is in flight.
void ratchet_peer_links(Server& server);
void greet_peers(Server& server);
// False unless all servers start from the same state.
bool open_incarnation(Server& server);

// With its cursors brought up to the present epoch.
ClientLink& client_link(Server& server, uint32_t link);
void reset_client(Server& server, uint32_t link, bool connected);
Status answer_request(Server& server, uint32_t number, ConstBytes body);
Status take_follows(Server& server, uint32_t number, ConstBytes body);

// What clients are sent. Mailboxes are collected from any number of links, for the threads to seal.
class Outflow {
 public:
  explicit Outflow(Server& server) : server_(server) {}

  // `out` is the host's, and is complete only after `finish`.
  Status drain(uint32_t link, Bytes out, size_t& written);
  void finish();

 private:
  Server& server_;
  std::array<MailboxFrame, kSlicesAtOnce> frames_;
  size_t frame_count_ = 0;
  size_t frame_bytes_ = 0;
};

// As many as make a task that is worth waking a thread for.
inline size_t frames_in_a_task(size_t frames, size_t bytes) {
  constexpr size_t kTaskBytes = 32768;
  return frames * kTaskBytes / (bytes + 1) + 1;
}

// Enrols or attaches the clients that the request names, on this link.
Reply join(Server& server, uint32_t link, const Request& request);
// The same in version 2, for one client. `added` is filled in if it is accepted.
Reply join(Server& server, uint32_t link, const Request& request, const RequestExtension& extension,
           ReplyExtension& added);
// Shuts the client out, unless its id has had so many evictions. Its posts stay.
void evict(Server& server, size_t local, uint32_t evictions);
// Frees the link's sessions, and the ids that were only provisionally theirs.
void leave(Server& server, uint32_t link);

}  // namespace teems
